"""A migration with typical faults. `python -m tests.report.example` draws its report for the README."""

import copy
import json
import random
import tempfile
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_megadiff.jobs.compare.run import compare
from tests.support.browser import chromium
from tests.support.docs import ROOT

CITIES = ["Lisbon", "Zürich", "Oslo", "Kraków", "Dublin", "São Paulo"]


def compare_orders(folder, count=12_000):
    chance = random.Random(1)
    left = [_order(number, chance) for number in range(1001, 1001 + count)]
    right = [_damaged(copy.deepcopy(order), chance) for order in left if not _is_lost(order, chance)]
    right += [_order(number, chance) for number in range(90_001, 90_001 + count // 150)]
    with chdir(folder):
        Path("orders.jsonl").write_text("\n".join(json.dumps(order, default=datetime.isoformat) for order in left))
        pq.write_table(pa.Table.from_pylist(right), "warehouse.parquet")
        return compare("orders.jsonl", "warehouse.parquet", keys="id")


def _order(number, chance):
    items = [
        {"sku": f"{letter}-{chance.randrange(100, 999)}", "qty": chance.randint(1, 4), "price": price}
        for letter, price in zip("AB", chance.sample([4.5, 12.0, 19.99, 74.9], 2), strict=True)
    ]
    if chance.random() < 0.04:
        items[1]["price"] = chance.choice([8.325, 8.325, 8.325, 16.658, 16.658, 2.083])
    return {
        "id": number,
        "region": chance.choice(["EU"] * 5 + ["APAC"] * 2 + ["US"]),
        "status": chance.choice(["paid", "shipped"]),
        "customer": {"city": chance.choice(CITIES), "note": ""},
        "items": items,
        "tags": ["gift", "web"],
        "updated_at": datetime(2025, 3, 1, tzinfo=UTC) + timedelta(seconds=chance.randrange(30 * 86_400)),
    }


def _is_lost(order, chance):
    in_outage = order["region"] == "US" and 17 <= order["updated_at"].day <= 21
    return in_outage or chance.random() < 0.002


def _damaged(order, chance):
    for item in order["items"]:
        item["price"] = round(item["price"], 2)
    if chance.random() < 0.025:
        order["customer"]["city"] += chance.choice("  \u00a0")
    if chance.random() < 0.014:
        order["updated_at"] += timedelta(hours=1)
    if chance.random() < 0.008:
        order["tags"].reverse()
    if chance.random() < 0.004:
        order["customer"]["note"] = None
    if chance.random() < 0.002:
        order["status"] = chance.choice(["refunded", "refunded", None])
    return order


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        page = browser.new_page(viewport={"width": 1160, "height": 2200}, device_scale_factor=1.5)
        page.set_content(compare_orders(folder).to_html())
        for number in (2, 3):
            page.click(f".path:nth-child({number}) summary")
        bottom = page.locator("#paths").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1160, "height": bottom["y"] + bottom["height"] + 24}
        page.mouse.move(0, 0)
        page.screenshot(path=ROOT / "docs/images/report.png", clip=clip)
