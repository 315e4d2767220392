"""What is guessed about a CSV file is listed in the summary and the report."""

import airflow_provider_megadiff as md
from airflow_provider_megadiff.report import story


def test_the_summary_and_the_report_list_each_guess(write):
    untidy = write("a.csv", "Report\n\nid; name\n1; Ann\n;\n2; Bo\n")
    summary = md.compare(untidy, write("b.csv", "id,name\n1,Ann\n2,Bo\n"), keys=["id"]).summary
    assert summary.verdict == "match"
    assert summary.detected == {"left": {"separator": ";", "title_lines": 2, "spaces_after_separator": 1}}
    assert summary.skipped["left"]["only_separators"].rows == 1
    assert "Detected on the left: separator ';', title lines 2, spaces after separator 1." in story.list_notes(summary)


def test_a_setting_is_not_listed_as_a_guess(write):
    path = str(write("a.csv", "Report\nid; name\n1; Ann\n"))
    source = {"type": "csv", "path": path, "separator": ";", "skip_rows": 1, "skip_spaces": True}
    assert md.compare(source, write("b.csv", "id,name\n1,Ann\n")).summary.detected == {}
