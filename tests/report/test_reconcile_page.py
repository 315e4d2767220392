"""The report of a reconciliation, in a browser."""

import airflow_provider_megadiff as md
from tests.support.browser import chromium
from tests.support.reconcile import make_shops

HOSTILE = "<img src=x onerror=alert(1)>/../50% #1"
TIMES = "CREATE TABLE {0} (id INTEGER PRIMARY KEY, at TEXT); INSERT INTO {0} VALUES {1};"


def add_times(hour):
    rows = ", ".join(f"({day}, '2024-01-0{day} {hour}:00:00')" for day in range(1, 6))
    return TIMES.format("visits", rows) + TIMES.format(f'"{HOSTILE}"', rows)


def test_the_page_sorts_filters_links_and_prints(needs_server, tmp_path):
    sides = make_shops(tmp_path, f"{add_times(10)} CREATE TABLE lost (id)", add_times(11))
    result = md.reconcile(*sides, out=tmp_path / "out")
    with chromium() as browser:
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(f"file://{result.report_path}")

        def list_tables():
            return page.locator("#tables tbody tr:visible td:nth-child(2) code").all_inner_texts()

        assert (len(requests), errors, page.locator("img").count()) == (1, [], 0)
        assert page.inner_text("h1") == "3 of 7 tables do not match"
        assert list_tables() == [HOSTILE, "visits", "lost", "customers", "log", "orders", "unused"]
        assert "1 hour later" in page.inner_text("#causes tr:first-child")

        page.get_by_role("button", name="Left rows").click()
        assert list_tables() == [HOSTILE, "visits", "log", "orders", "customers", "unused", "lost"]
        page.fill("#filter", "left only")
        assert list_tables() == ["lost"]
        page.emulate_media(media="print")
        assert (len(list_tables()), page.is_visible(".signature")) == (7, True)

        page.locator("#tables a").first.click()
        assert page.inner_text("h1") == "5 of 5 rows differ"
