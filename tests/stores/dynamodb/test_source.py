import pytest

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.errors import JobError
from tests.support.dynamodb import client, create_table, put_items
from tests.support.reading import WITH_SERVERS, fetched, ids, opened, read_texts

pytestmark = WITH_SERVERS


@pytest.fixture(scope="module")
def orders(moto):
    items = [
        {"id": n, "shop": f"s{n % 3}", "at": 1_700_000_000 + n, "size": n % 2, "raw": bytes([n])} for n in range(40)
    ]
    by_shop = {
        "IndexName": "by_shop",
        "KeySchema": [{"AttributeName": "shop", "KeyType": "HASH"}],
        "Projection": {"ProjectionType": "KEYS_ONLY"},
    }
    keys = [{"AttributeName": "id", "AttributeType": "N"}, {"AttributeName": "shop", "AttributeType": "S"}]
    return create_table(moto, "sales", items, GlobalSecondaryIndexes=[by_shop], AttributeDefinitions=keys)


def test_every_attribute_type_is_exact(moto, name):
    item = {"id": 9007199254740993, "n": {"N": "1.10"}, "s": 'é"', "b": b"\0\xff", "yes": True, "none": None}
    item |= {"m": {"z": None, "a": [1, "1"]}, "ss": {"b", "a"}, "ns": {10, 9}, "bs": {b"b", b"a"}}
    assert read_texts(create_table(moto, name, [item])) == [
        {"id": "9007199254740993", "n": "1.1", "s": '"é\\""', "b": '"AP8="', "yes": "true"}
        | {"m": '{"a":[1,"1"],"z":null}', "ss": '["a","b"]', "ns": "[9,10]", "bs": '["YQ==","Yg=="]'}
    ]


@pytest.mark.parametrize("settings", [{}, {"segments": 3}, {"segments": 9}, {"segments": 3, "read_capacity": 400}])
def test_segments_hold_every_item_once(orders, settings):
    assert ids(read_texts(orders | settings)) == list(range(40))


def test_pages_follow_a_binary_key(moto, name):
    source = create_table(moto, name, [{"k": bytes([255, n]), "id": n} for n in range(12)], key={"k": "B"})
    assert ids(read_texts(source | {"read_capacity": 400})) == list(range(12))


def test_fields_and_filter(orders):
    values = {":size": 1, ":raw": {"B": "BA=="}, ":ids": {"NS": [1]}}
    keep = {"expression": "#s = :size AND raw_ <> :ids AND #r < :raw", "names": {"#s": "size", "#r": "raw"}}
    rows = read_texts(orders | {"fields": ["id", "size"], "filter": keep | {"values": values}})
    assert sorted(rows, key=str) == [{"id": "1", "size": "1"}, {"id": "3", "size": "1"}]


@pytest.mark.parametrize(("value", "rows"), [("5", 1), ("5.0", 1), ("{N: 5}", 1), ("'5'", 0)])
def test_a_number_in_a_job_file_filters_as_a_number(orders, tmp_path, value, rows):
    settings = "".join(f"  {name}: {text}\n" for name, text in orders.items())
    (tmp_path / "job.yaml").write_text(
        f"left:\n{settings}right:\n{settings}  filter: {{expression: 'id = :n', values: {{':n': {value}}}}}\n"
    )
    assert compare(job=tmp_path / "job.yaml", count_only=True).summary.right_rows == rows


def test_an_index(orders):
    rows = read_texts(orders | {"index": "by_shop", "consistent": False})
    assert (ids(rows), set(rows[0])) == (list(range(40)), {"id", "shop"})


def test_a_window_of_numbers_is_pushed_down(orders):
    window = {"field": "time", "start": "2023-11-14T22:13:25.5Z", "end": "2023-11-14T22:13:30Z", "unit": "s"}
    source = orders | {"window": window, "rename": {"at": "time"}}
    assert ids(read_texts(source)) == [5, 6, 7, 8, 9, 10]
    either = {"expression": "id = :a OR id = :b", "values": {":a": 6, ":b": 20}}
    assert ids(read_texts(source | {"filter": either})) == [6]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"table": "sails"}, "DynamoDB table sails: there is no such table"),
        ({"index": "by_shops"}, "no such index. Did you mean 'by_shop'"),
        ({"index": "by_shop"}, "Set 'consistent: false'"),
        ({"read_capacity_share": 0.5}, "on demand.*Set 'read_capacity'"),
        ({"filter": {"expression": "id = :a", "values": {":a": {"B": "?"}}}}, "not base64"),
        ({"endpoint_url": "no url"}, "'endpoint_url' or 'region' is malformed"),
    ],
)
def test_a_wrong_job_is_named(orders, settings, message):
    with pytest.raises(JobError, match=message):
        read_texts(orders | settings)


def test_fetch_reads_the_keys_anew(moto, name):
    items = [{"shop": shop, "id": n, "v": 0} for shop in ("a", "ORDER#1") for n in range(3)]
    with opened(create_table(moto, name, items, key={"shop": "S", "id": "N"})) as reading:
        put_items(moto, name, [{"shop": "a", "id": 1, "v": 1}])
        client(moto).delete_item(TableName=name, Key={"shop": {"S": "a"}, "id": {"N": "2"}})
        shops = ['"a"', '"a"', '"a"', '""', None, f'"{"x" * 3000}"', '"a"', '"a"', '"a"']
        numbers = ["1", '"1"', "2", "1", "1", "1", '"x"', "NaN", "1" * 39]
        assert fetched(reading, shop=shops, id=numbers) == [{"shop": '"a"', "id": "1", "v": "1"}]
        assert ids(fetched(reading, shop=['"ORDER#1"'])) == [0, 1, 2]
        assert len(fetched(reading, id=["1"])) == len(fetched(reading)) == 5


@pytest.mark.parametrize("expression", ["shop = :s", "id = :n", "#k = :n"])
def test_fetch_keeps_to_the_filter(orders, expression):
    values = {":s": "s1"} if ":s" in expression else {":n": 1}
    keep = {"expression": expression, "values": values, "names": {"#k": "id"} if "#" in expression else {}}
    with opened(orders | {"filter": keep, "fields": ["id"]}) as reading:
        assert fetched(reading, id=["1", "2"]) == [{"id": "1"}]
