import re
import shlex
from ast import literal_eval

import pyarrow as pa
import pytest
import yaml

from airflow_provider_megadiff.diff.evidence import Evidence
from airflow_provider_megadiff.jobs.compare.run import compare
from airflow_provider_megadiff.report.html import SERVING_POLICY, render_html
from airflow_provider_megadiff.spec.summary import Coercion, RecheckCount, TypeDifference
from tests.report.example import compare_orders
from tests.support.browser import chromium

pytestmark = pytest.mark.xdist_group("report")


@pytest.fixture(scope="module")
def browser(needs_server):
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    return compare_orders(tmp_path_factory.mktemp("orders"), 2000)


@pytest.fixture
def show(browser, tmp_path):
    """Open a report from a file. Any further request, script error or refusal by the page's policy fails the test."""
    context, faults, path = browser.new_context(), [], tmp_path / "report.html"
    context.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
    context.on("console", lambda message: faults.append(message.text))
    context.on("weberror", lambda error: faults.append(error.error))

    def opened(report):
        path.write_text(report if isinstance(report, str) else report.to_html(), "utf-8")
        page = context.new_page()
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert faults == []


def texts(page, selector):
    return page.locator(f"{selector} >> visible=true").all_text_contents()


def test_the_page_tells_the_story_in_order(orders, show):
    page, summary = show(orders), orders.summary
    assert page.inner_text(".verdict") == "≠ DIFFER"
    counts = (summary.left_only, summary.equal, summary.changed, summary.right_only)
    assert texts(page, ".counts b") == [f"{count:,}" for count in counts]
    assert texts(page, ".path summary code") == [count.path for count in summary.paths]
    assert '  - {path: "items[*].price", tolerance: 0.005}' in texts(page, ".rule")
    assert f"All {summary.changed}, in random order" in page.inner_text("#changed h2")
    parts = ("h1", "#overlap", "#patterns", "#paths", "#changed", "#left-only")
    tops = [page.locator(part).bounding_box()["y"] for part in parts]
    assert tops == sorted(tops)
    widths = [page.locator(f".share.{kind}").bounding_box()["width"] for kind in ("equal", "changed")]
    assert widths[1] / widths[0] == pytest.approx(summary.changed / summary.equal, rel=0.05)


def test_the_filter(orders, show):
    page = show(orders)
    page.fill("#filter", "ITEMS[1].pr")
    assert texts(page, ".path summary code") == ["items[*].price"]
    rows = texts(page, ".pairs tbody")
    assert len(rows) == 50
    assert all(re.search(r"8\.325|16\.658|2\.083", row) for row in rows)
    page.fill("#filter", "no such path")
    assert (texts(page, ".path"), texts(page, "#answer")) == ([], ["No path matches the filter."])
    page.fill("#filter", "")
    assert len(texts(page, ".path")) == len(orders.summary.paths)


def test_it_works_under_the_policy_for_servers(orders, browser):
    page, headers = browser.new_page(), {"Content-Security-Policy": SERVING_POLICY, "Content-Type": "text/html"}
    page.route("**/*", lambda route: route.fulfill(body=orders.to_html(), headers=headers))
    page.goto("http://127.0.0.1/report.html")  # answered above, so no connection is made
    page.fill("#filter", "city")
    assert texts(page, ".path summary code") == ["customer.city"]
    page.close()


def test_light_dark_and_narrow(orders, show):
    page = show(orders)

    def brightness():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])

    assert brightness() > 200
    page.emulate_media(color_scheme="dark")
    assert brightness() < 50
    page.click("#theme")
    assert brightness() > 200
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_all_data_stays_text(documents, show):
    tag = "\"'></code></td></script><img src=x.png><i id=made>&amp;{{ 7 * 7 }}"
    left = [{"id": tag, tag: {tag: tag + " "}, "v": tag, "m": {"\ud800": 1}}, {"id": f"{tag}2", tag: tag}]
    result = documents(left, [{"id": tag, tag: {tag: tag}, "v": [tag], "m": {}}], keys="id")
    named = {
        "left": tag,
        "columns_left_only": [tag],
        "unused_rules": [tag],
        "coercions": [Coercion(path=tag, coercion=tag)],
        "type_differences": [TypeDifference(path=tag, left=tag, right=None)],
    }
    page = show(render_html(result.summary.model_copy(update=named), result.evidence))
    assert page.locator("img, #made").count() == 0
    assert page.locator("script").count() == 1
    assert page.inner_text(".source.left code") == tag
    assert tag[1:] in page.inner_text("#left-only tbody")


def test_only_the_differing_leaf_is_marked(documents, show):
    left = {"a": [{"x": 1, "y": 1}, {"x": 2, "y": 1}], "near": [1, 5], "pin": "1234", "same": "4321"}
    right = {"a": [{"x": 1, "y": 1}, {"x": 3, "y": 1}], "near": [1.01, 7], "pin": "9999", "same": "4321"}
    rules = [{"path": "v.near", "tolerance": 0.1}, {"path": "v.pin", "mask": True}, {"path": "v.same", "mask": True}]
    page = show(documents([{"id": 1, "v": left, "w": 0}], [{"id": 1, "v": right, "w": 0}], keys="id", rules=rules))
    assert (texts(page, ".pairs del"), texts(page, ".pairs ins")) == (["2", "5", "masked"], ["3", "7", "masked"])
    assert not re.search("1234|4321|9999", page.content())
    assert texts(page, ".pairs tr:not(.key) > th")[3:] == ["v", "a", "[1]", "x", "near", "[1]", "pin"]
    page.check("#context")
    assert texts(page, ".is-equal th") == ["id", "[0]", "y", "same", "w"]
    assert texts(page, ".is-accepted td") == ["1", "1.01"]


def test_an_element_added_to_an_unordered_list_is_marked_alone(documents, show):
    left, right = [{"id": 1, "v": list(range(100))}], [{"id": 1, "v": [-1, *range(100)]}]
    page = show(documents(left, right, keys="id", rules=[{"path": "v", "unordered": True}]))
    assert texts(page, ".pairs td") == ["[missing, … 100 equal]", "[-1, … 100 equal]"]


def test_every_change_of_a_long_document_shows(documents, show):
    left, right = ({"a": char, "pad": "x" * 20_000, "text": f"{char}{'y' * 9000}{char}!", "z": char} for char in "12")
    page = show(documents([{"id": 1, "v": left}], [{"id": 1, "v": right}], keys="id"))
    assert texts(page, ".is-changed th") == ["a", "text", "z"]
    assert re.fullmatch('"2y+ … 8,682 characters … y+2!"', texts(page, ".pairs ins")[1])


def test_lookalike_letters_show_their_code_points(documents, show):
    left = [{"id": 1, "v": "CAT"}, {"id": 2, "v": "5\u00b5g"}, {"id": 3, "v": "Zürich"}, {"id": "\u0410B"}]
    right = [{"id": 1, "v": "\u0421AT"}, {"id": 2, "v": "5\u03bcg"}, {"id": 3, "v": "Zurich"}]
    page = show(documents(left, right, keys="id"))
    assert texts(page, ".pairs .code") == ["U+0421", "U+00B5", "U+03BC"]
    assert texts(page, ".only .code") == ["U+0410"]


def test_a_row_is_found_by_its_key(show):
    ids = [2**60 + n for n in range(400)]
    left = pa.table({"shop": ["a,b", "Oslo"] * 200, "id": ids, "v": [1] * 400})
    page = show(compare(left, left.set_column(2, "v", pa.array([2] * 399 + [1]))[100:], keys=["shop", "id"]))
    for typed in (f"{ids[301]}", f"oslo, {ids[301]}", f'shop = "Oslo", id = {ids[301]}', f'["Oslo",{ids[301]}]'):
        page.fill("#key", typed)
        assert texts(page, ".pairs .key, .only tbody tr") == [f'shop = "Oslo", id = {ids[301]}']
    page.fill("#key", "a,b")
    assert page.inner_text("#answer") == "Found 200 rows with this key."
    page.fill("#key", f"{ids[399]}")
    assert page.inner_text("#answer") == "No differing row has this key: the page holds them all."


def test_the_page_is_filled_with_rows_and_says_what_may_lie_beyond(show):
    left = pa.table({"id": range(30_000), "v": ["x" * 100] * 30_000})
    html = compare(left, left[:1], keys="id").to_html()
    assert 1_900_000 < len(html.encode()) < 2_000_000
    absent = min(set(range(10_000, 30_000)) - set(map(int, re.findall(r'data-key="\[(\d+)', html))))
    page = show(html)
    page.fill("#key", str(absent))
    assert page.inner_text("#answer").endswith(f"so it may lie beyond them. Run: megadiff explain DIR --key {absent}")


def test_any_path_is_found_with_its_rows(show):
    left, right = (pa.table({"id": range(3), **{f"c{n}": [value] * 3 for n in range(320)}}) for value in (1, 2))
    page = show(compare(left, right, keys="id"))
    page.fill("#filter", "c99")
    assert texts(page, ".path summary code") == ["c99"]
    assert texts(page, ".is-changed th") == ["c99"] * 3
    page.fill("#filter", "c319")
    assert page.inner_text("#answer") == "Found 1 path, and 3 rows on this page."


def test_a_path_opens_further(show):
    page = show(compare(*(pa.table({"id": range(40), "v": range(n, n + 40)}) for n in (0, 100)), keys="id"))
    assert len(texts(page, ".changes tbody tr")) == 5
    page.click(".examples .more")
    assert len(texts(page, ".changes tbody tr")) == 40
    page.click(".to-rows")
    assert page.inner_text("#answer") == "Found 1 path, and 40 rows on this page."


def test_a_rule_is_copied_in_each_form(show, tmp_path):
    sides = [tmp_path / "left.csv", tmp_path / "right.csv"]
    for path, cell in zip(sides, ("a", "A"), strict=True):
        path.write_text(f"id,it's\n1,{cell}\n")
    page, copied = show(compare(*sides, keys="id")), {}
    for form in ("YAML", "Command line", "Python"):
        page.click(f".forms [value='{form}']")
        page.click(".copy")
        copied[form] = page.evaluate("getSelection().toString()")
    job = f"left: left.csv\nright: right.csv\nrules:\n  - {{path: id, trim: true}}\n{copied['YAML']}"
    (tmp_path / "job.yaml").write_text(job)
    assert compare(job=tmp_path / "job.yaml").matches
    assert compare(*sides, rules=[yaml.safe_load(shlex.split(copied["Command line"])[1])]).matches
    assert compare(*sides, rules=[literal_eval(copied["Python"])]).matches


def test_two_empty_sides_keep_their_layout(show):
    empty = pa.table({"id": pa.array([], pa.int64())})
    page = show(compare(empty, empty, allow_empty=True))
    boxes = [page.locator(f".source.{side}").bounding_box() for side in ("left", "right")]
    assert all(box["width"] > 500 and box["height"] < 40 for box in boxes)


def test_on_a_phone_a_value_has_the_whole_width(orders, show):
    page = show(orders)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator(".is-changed td").first.bounding_box()["width"] > 330
    assert page.locator(".changes td:nth-child(2)").first.bounding_box()["width"] > 250


def test_rows_that_look_alike_are_told_apart(show):
    alike = {f"c{n}": [0] * 6 for n in range(120)}
    left = pa.table({**alike, "last": range(6)})
    page = show(compare(left, left[:0]))
    assert texts(page, ".only td:last-child") == list("012345")
    left = pa.table({"pin": range(6), "v": [0] * 6})
    page = show(compare(left, left[:0], rules=[{"path": "pin", "mask": True}]))
    assert texts(page, ".only tbody tr") == ["masked0"] * 6


def test_a_result_displays_in_a_notebook(orders, show):
    page = show(orders._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#filter").fill("city")
    assert frame.locator(".path summary code >> visible=true").all_text_contents() == ["customer.city"]


def test_null_missing_empty_and_invisible_all_look_different(documents, show):
    values = [None, "", "null", "x ", "x\u00a0", "x\u200b", "x\n", "x\u0301"]
    left = [{"id": n, "v": {"a": value}} for n, value in enumerate(values)]
    page = show(documents(left, [{"id": n, "v": {}} for n in range(len(values))], keys="id"))
    assert texts(page, ".pairs del") == [
        *("null", '""empty', '"null"', '"x "', '"xU+00A0"', '"xU+200B"', '"x\\n"', '"xU+0301"')
    ]
    assert set(texts(page, ".pairs ins")) == {"missing"}
    assert texts(page, ".pairs .space") == [" "]


def test_counts_from_a_sample_say_so(show):
    left, right = (pa.table({"id": range(3000), "v": [value] * 3000}) for value in "ab")
    text = show(compare(left, right, keys="id")).inner_text("#paths")
    assert "In sample" in text
    assert "Counted in a sample of 500 out of 3,000 changes." in text


def test_everything_in_the_summary_is_shown(show):
    result = compare(pa.table({"id": [1, 1, 1], "old": [1, 1, 1]}), pa.table({"id": [1.0]}), keys="id")
    more = {
        "tolerated": 1,
        "ambiguous_rows": 3,
        "recheck": RecheckCount(keys=9, settled=7),
        "unused_rules": ["gone.path"],
        "types_seen": {"drift": {"left": ["number", "string"], "right": ["map"]}},
        "coercions": [Coercion(path="when", coercion="strings read as dates")],
    }
    text = show(render_html(result.summary.model_copy(update=more), result.evidence)).inner_text("main")
    for part in (
        *("old", "double", "Keys repeat in 2 rows on the left", "×2", "tolerance accepted 1", "3 flattened rows"),
        *("9 differing keys fetched again, 7", "gone.path", "number, string", "strings read as dates"),
    ):
        assert part in text


@pytest.mark.parametrize(
    ("rows", "settings", "title"),
    [
        ((2, 2), {}, "Match: All 2 rows are equal"),
        ((0, 0), {"allow_empty": True}, "Match: Both sides are empty"),
        ((0, 2), {}, "Differ: The left side is empty, and the right has 2 rows"),
        ((3, 2), {"count_only": True}, "Differ: The left side has 1 more row"),
    ],
)
def test_plain_outcomes(rows, settings, title, show):
    table = pa.table({"id": [1, 2, 3]})
    assert show(compare(*(table.slice(0, count) for count in rows), **settings)).title() == f"{title} · megadiff"


@pytest.mark.parametrize(("rows", "columns", "length"), [(30, 110, 100), (4, 2, 100_000)])
def test_the_size_is_bounded(rows, columns, length):
    names = [f"{n}{chr(0x200B) * 250}" for n in range(columns)]

    def side(first, char):
        ids = range(first, first + 2 * rows)
        cells = [f"{n}{(char + ' ') * length}" for n in ids]
        return pa.table({"id": [f"{'<' * 400}{n}" for n in ids], **dict.fromkeys(names, cells)})

    result = compare(side(0, "\u200b"), side(rows, "\u200c"), keys="id")
    many = [f"{n}{chr(0x200B) * 1000}" for n in range(3000)]
    lists = dict.fromkeys(["columns_left_only", "columns_right_only", "unused_rules", "keys"], many)
    lists["coercions"] = [Coercion(path=name, coercion=name) for name in many]
    lists["type_differences"] = [TypeDifference(path=name, left=name, right=name) for name in many]
    for evidence in (result.evidence, Evidence()):
        html = render_html(result.summary.model_copy(update=lists), evidence)
        assert len(html.encode()) < 2_000_000
        assert re.search(r"Showing \d+ of 3,000 columns", html)
    assert '<details class="path"' in result.to_html()


def test_huge_examples_hide_no_path(documents):
    left, right = (
        [{"id": n, "v": [{f"k{k}": f"{char} " * 70 + str(n) for k in range(48)}], "w": char} for n in range(5)]
        for char in "\u200b\u200c"
    )
    html = documents(left, right, keys="id", rules=[{"path": "v", "unordered": True}]).to_html()
    assert html.count('<details class="path"') == 2
    assert "Not on this page: 5 other changes." in html
