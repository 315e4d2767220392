"""Write a reconciliation as JUnit XML, with a test case for each table. It holds no data values."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from airflow_provider_megadiff.report.reconcile_text import describe_structure, describe_table, format_headline
from airflow_provider_megadiff.report.terminal import summary_text
from airflow_provider_megadiff.report.visible import show_invisible
from airflow_provider_megadiff.spec.reconcile_summary import ReconcileSummary, TableResult

SUITE = "megadiff.reconcile"


def format_junit(summary: ReconcileSummary) -> bytes:
    """Return the content of the file."""
    seconds = (summary.finished_at - summary.started_at).total_seconds()
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=SUITE, time=f"{seconds:.3f}", timestamp=summary.started_at.isoformat())
    for table in summary.tables:
        _add_case(suite, table)
    if not summary.passed and not any(table.failed for table in summary.tables):  # CI would pass an empty suite
        case = SubElement(suite, "testcase", classname=SUITE, name="(no tables)")
        SubElement(case, "failure", message=format_headline(summary))
    for attribute, tag in (("tests", "."), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    content: bytes = tostring(root, "utf-8", xml_declaration=True)
    return content


def _add_case(suite: Element, table: TableResult) -> None:
    case = SubElement(suite, "testcase", classname=SUITE, name=show_invisible(table.name), time=str(table.seconds or 0))
    message = show_invisible(describe_table(table))
    if table.state == "excluded":
        SubElement(case, "skipped", message=message)
    elif table.failed:
        failure = SubElement(case, "error" if table.state == "error" else "failure", type=table.state, message=message)
        lines = summary_text(table.summary).splitlines() if table.summary else []
        failure.text = "\n".join(map(show_invisible, [*lines, *map(describe_structure, table.structure)]))
