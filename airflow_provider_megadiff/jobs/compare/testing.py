"""A comparison as an assertion, for users' own test suites."""

from typing import Any


def assert_match(left: object, right: object, **settings: Any) -> None:
    """Raise an `AssertionError` that says what differs, unless the two sources match.

    The settings are those of `compare`. With a limit on differing rows, differences within it pass.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    from airflow_provider_megadiff.jobs.compare.run import compare
    from airflow_provider_megadiff.report.terminal import detailed_text

    settings.setdefault("keep_rows", False)
    with compare(left, right, **settings) as result:
        if not result.passed:
            report = f"\n\nReport: {result.report_path}" if result.report_path else ""
            raise AssertionError(detailed_text(result.summary, result.evidence) + report)
