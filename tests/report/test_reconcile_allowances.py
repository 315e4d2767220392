"""The page that gets signed says what each table ignored or tolerated."""

import html
import re

import airflow_provider_megadiff as md
from tests.support.reconcile import make_shops


def list_allowances(result):
    section = re.search(r'id="allowances".*?<tbody>(.*?)</tbody>', result.to_html(), re.DOTALL)
    rows = re.findall(r"<tr>(.*?)</tr>", section[1] if section else "", re.DOTALL)
    cells = [re.findall(r"<td>(.*?)</td>", row, re.DOTALL) for row in rows]
    return [tuple(html.unescape(re.sub("<.*?>", "", cell)) for cell in row) for row in cells]


def test_each_table_lists_its_rules_and_limits(tmp_path):
    sides = make_shops(tmp_path, right="UPDATE orders SET total = total + 1; UPDATE log SET line = line || ' '")
    tables = {
        "customers": {"ignore": "seen", "left": {"query": "SELECT * FROM customers WHERE id > 0"}},
        "orders": {"rules": [{"path": "total", "tolerance": 2}], "max_differing_rows": 5},
    }
    result = md.reconcile(*sides, tables=tables, rules=[{"path": "*", "trim": True}])
    assert list_allowances(result) == [
        ("customers", "seen", "ignore", "not compared"),
        ("customers", "left", "query: SELECT * FROM customers WHERE id > ?", ""),
        ("log", "*", "trim", "trim changed 3 values"),
        ("orders", "total", "tolerance: 2", "tolerated 3 values"),
        ("orders", "", "max_differing_rows: 5", ""),
    ]
    assert "Rules ignored, changed or tolerated values in 3 tables (customers, log, orders)." in repr(result)


def test_an_exact_comparison_lists_nothing(tmp_path):
    assert list_allowances(md.reconcile(*make_shops(tmp_path))) == []
