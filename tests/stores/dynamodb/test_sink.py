import json
import pickle
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_megadiff import assert_match, compact, ingest
from airflow_provider_megadiff.errors import DataError, JobError, TransientError, ValidationFailedError
from airflow_provider_megadiff.jobs import verify
from airflow_provider_megadiff.stores.dynamodb import sink as sink_module
from airflow_provider_megadiff.stores.dynamodb.writes import Table, WriteLimiter
from tests.support.dynamodb import client, create_table, put_items
from tests.support.faults import refusal, scripted_dynamodb
from tests.support.reading import WITH_SERVERS, read_texts

pytestmark = WITH_SERVERS

BY_VERSION = [{"type": "tag", "primary_key": ["id"], "delta": ["v"]}]
DESCRIPTION = {
    "Table": {
        "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "N"}],
    }
}


@pytest.fixture
def make(moto, name):
    def create(items=(), suffix="", **settings):
        source = create_table(moto, name + suffix, list(items), **settings)
        return {key: value for key, value in source.items() if key != "segments"} | {"mode": "merge"}

    return create


@pytest.fixture
def lines(tmp_path):
    def write(*rows):
        path = tmp_path / "rows.jsonl"
        path.write_text("".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows))
        return str(path)

    return write


def items_of(sink):
    items = client(sink["endpoint_url"]).scan(TableName=sink["table"])["Items"]
    return sorted(items, key=lambda item: str(item.get("id")))


def values_of(sink, name):
    return [next(iter(item[name].values())) for item in items_of(sink)]


def source_of(sink):
    return {key: value for key, value in sink.items() if key != "mode"}


def test_typed_values_are_exact(make):
    sink = make()
    row = {
        "id": 2**63 - 1,
        "n": Decimal("1234567890123456789012345678.0123456789"),
        "f": 0.1,
        "b": b"\0\xff",
        "s": "\0é",
    }
    row |= {"at": datetime(2024, 5, 1, tzinfo=UTC), "m": {"a": [b"x", None], "yes": True}, "none": None}
    result = ingest(source=pa.Table.from_pylist([row]), sink=sink)
    assert items_of(sink) == [
        {"id": {"N": str(2**63 - 1)}, "n": {"N": str(row["n"])}, "f": {"N": "0.1"}, "b": {"B": b"\0\xff"}}
        | {"s": {"S": "\0é"}, "at": {"S": "2024-05-01T00:00:00Z"}}
        | {"m": {"M": {"a": {"L": [{"B": b"x"}, {"NULL": True}]}, "yes": {"BOOL": True}}}}
    ]
    assert result.to_dict().items() >= {"rows_written": 1, "verified": True, "verification": "after_write"}.items()


@pytest.mark.parametrize("job", ["plain", "tagged", "compact"])
def test_a_copy_keeps_sets_and_bytes_even_where_rows_differ(make, job):
    first = {"id": 1, "v": 1, "x": b"a", "y": {"a", "b"}, "m": {"M": {"n": {"NS": ["1", "2"]}, "b": {"BS": ["AA=="]}}}}
    old, new = make([first, {"id": 2, "v": 1, "x": "YQ==", "y": ["a", "b"]}]), make(suffix="_copy")
    if job == "compact":
        compact(sources=[source_of(old) | {"steps": BY_VERSION}], sink=new)
    else:
        ingest(source=source_of(old), steps=BY_VERSION if job == "tagged" else [], sink=new)
    for item in (expected := items_of(old)):
        item["y"].get("SS", []).sort()
    assert items_of(new) == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"k": "b", "s": "é" * 205_000}, "'s'.*400 KB"),
        ('{"k": "b", "m": {"a": [1.00000000000000000000000000000000000001]}}', "'m'.*38 digits"),
        ('{"k": "b", "n": 1e126}', "'n'.*1e126"),
        ('{"k": "b", "s": "\\ud800"}', "'s'.*surrogate"),
        ('{"k": "b", "l": ' + "[" * 32 + "1" + "]" * 32 + "}", "'l'.*32 levels"),
        ({"k": "b", "m": {"n" * 65_536: 1}}, "'m'.*64 KB"),
        ({"k": "b", "n" * 65_536: 1}, "64 KB"),
        ({"s": "no key"}, "'k'.*null or missing"),
        ({"k": ""}, "'k'.*cannot be empty"),
        ({"k": 7}, "'k'.*must be a string"),
        ({"k": "k" * 2049}, "'k'.*2,048 bytes"),
        ({"k": "b", "shop": ""}, "'shop'.*cannot be empty"),
    ],
    ids=range(12),
)
def test_a_row_that_does_not_fit_is_rejected_with_its_place(make, lines, tmp_path, row, message):
    index = {"IndexName": "by_shop", "KeySchema": [{"AttributeName": "shop", "KeyType": "HASH"}]}
    sink = make(
        key={"k": "S"},
        GlobalSecondaryIndexes=[index | {"Projection": {"ProjectionType": "KEYS_ONLY"}}],
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ("k", "shop")],
    )
    source = lines({"k": "a"}, row)
    with pytest.raises(DataError, match=f"line 2.*{message}"):
        ingest(source=source, sink=sink)
    assert items_of(sink) == []
    result = ingest(source=source, sink=sink, quarantine={"type": "jsonl", "path": str(tmp_path / "bad")})
    assert (result.rows_rejected, items_of(sink)) == (1, [{"k": {"S": "a"}}])


def test_cells_become_the_keys_types_only_if_nothing_is_lost(make, tmp_path):
    sink, path = make(key={"id": "N", "raw": "B"}), tmp_path / "rows.csv"
    path.write_text("id,raw\n7,AP8=\n")
    ingest(source=path, sink=sink)
    assert items_of(sink) == [{"id": {"N": "7"}, "raw": {"B": b"\0\xff"}}]
    path.write_text("id,raw\n007,AP8=\n")
    with pytest.raises(DataError, match="must be a number"):
        ingest(source=path, sink=sink)


def test_without_a_mode_the_table_must_be_empty(make):
    sink, rows = source_of(make()), pa.table({"id": [1]})
    ingest(source=rows, sink=sink)
    with pytest.raises(JobError, match=r"already has rows.*'mode: merge'"):
        ingest(source=rows, sink=sink)
    with pytest.raises(JobError, match="no mode 'replace'"):
        ingest(source=rows, sink=sink | {"mode": "replace"})


def test_the_rows_must_have_the_tables_key(make):
    sink = make()
    with pytest.raises(JobError, match="no column 'id'"):
        ingest(source=pa.table({"ID": [1]}), sink=sink)
    with pytest.raises(JobError, match=r"tagged with \(v\)"):
        ingest(source=pa.table({"id": [1], "v": [1]}), steps=[{"type": "tag", "primary_key": ["v"]}], sink=sink)
    with pytest.raises(JobError, match="no such table"):
        ingest(source=pa.table({"id": [1]}), sink=sink | {"table": "missing"})


def test_a_repeated_key_without_a_delta_fails_before_any_write(make, lines):
    sink = make()
    with pytest.raises(ValidationFailedError, match=r"must be unique.*line 1.*line 3"):
        ingest(source=lines({"id": 1}, {"id": 2}, {"id": 1}), sink=sink)
    assert items_of(sink) == []


def test_a_quiet_day_changes_nothing(make, lines):
    sink = make([{"id": 1}])
    assert ingest(source=lines(), steps=BY_VERSION, sink=sink).rows_written == 0
    assert len(items_of(sink)) == 1


def test_an_older_delta_never_wins(make, lines):
    sink = make([{"id": 1, "v": 10, "x": "kept"}, {"id": 2, "v": 9, "x": "old"}, {"id": 3, "x": "no delta"}])
    versions = [(1, 9, "stale"), (2, 10, "new"), (3, 1, "new"), (4, 2, "second"), (4, 3, "third"), (4, 1, "first")]
    source = lines(*({"id": key, "v": version, "x": x} for key, version, x in versions))
    for _ in range(2):
        result = ingest(source=source, steps=BY_VERSION, sink=sink)
        assert (result.rows_written, result.rows_superseded, result.verified) == (6, 3, True)
        assert values_of(sink, "x") == ["kept", "new", "new", "third"]


def test_times_are_ordered_by_instant_and_not_as_text(make, lines):
    sink = make([{"id": 1, "v": "2024-05-01T00:00:00.5Z"}, {"id": 2, "v": "2024-05-01T02:00:00+05:00"}])
    ingest(source=lines(*({"id": key, "v": "2024-05-01T00:00:00Z"} for key in (1, 2))), steps=BY_VERSION, sink=sink)
    assert values_of(sink, "v") == ["2024-05-01T00:00:00.5Z", "2024-05-01T00:00:00Z"]
    with pytest.raises(DataError, match="cannot be compared"):
        ingest(source=lines({"id": 1, "v": 5}), steps=BY_VERSION, sink=sink)


def test_a_writer_between_the_read_and_the_put_is_not_overwritten(make, lines, monkeypatch):
    sink, get_all = make([{"id": 1, "v": 1}]), Table.get_all

    def get_then_race(table, *arguments):
        monkeypatch.setattr(Table, "get_all", get_all)
        found = get_all(table, *arguments)
        put_items(sink["endpoint_url"], sink["table"], [{"id": 1, "v": 9}, {"id": 2, "v": 9}, {"id": 3, "v": 1}])
        return found

    monkeypatch.setattr(Table, "get_all", get_then_race)
    result = ingest(source=lines(*({"id": key, "v": 5} for key in (1, 2, 3))), steps=BY_VERSION, sink=sink)
    assert (result.rows_superseded, values_of(sink, "v")) == (2, ["9", "9", "5"])


@pytest.mark.parametrize(
    ("changed", "message"),
    [({"m": {"M": {"a": {"N": "2"}}}}, "a value at 'm.a'"), ({"b": {"S": "eA=="}}, "a value at 'b'"), (None, "back 0")],
)
def test_verification_finds_a_changed_item(make, monkeypatch, changed, message):
    put_all = Table.put_all
    monkeypatch.setattr(
        Table, "put_all", lambda table, items, units: changed and put_all(table, [items[0] | changed], units)
    )
    with pytest.raises(DataError, match=f"failed verification.*{message}.*holds some of the job's rows"):
        ingest(source=pa.table({"id": [1], "m": [{"a": 1}], "b": [b"x"]}), sink=make())


def test_the_rerun_of_a_run_that_was_cut_off_converges(make, monkeypatch):
    sink, rows, write = make(), pa.table({"id": range(30), "v": range(30)}), sink_module._Task.write

    def write_half(task, batch):
        write(task, batch[:15])
        raise TransientError("cut off")

    monkeypatch.setattr(sink_module._Task, "write", write_half)
    with pytest.raises(TransientError):
        ingest(source=rows, steps=BY_VERSION, sink=sink)
    assert len(items_of(sink)) == 15
    monkeypatch.setattr(sink_module._Task, "write", write)
    monkeypatch.setattr(sink_module, "_ROWS_AT_ONCE", 7)
    monkeypatch.setattr(verify, "PART_BYTES", 1)
    assert_match(rows, ingest(source=rows, steps=BY_VERSION, sink=sink).dataset, keys="id")


def scripted_sink(server):
    return {key: value for key, value in server.source.items() if key != "segments"} | {"mode": "merge"}


def test_unprocessed_items_and_keys_are_sent_again_and_nothing_is_scanned():
    stored = []

    def process_one(request):
        asked = request["RequestItems"]["orders"]
        if isinstance(asked, list):
            stored.append(asked[0]["PutRequest"]["Item"])
            return {"UnprocessedItems": {"orders": asked[1:]} if asked[1:] else {}}
        first, *rest = asked["Keys"]
        assert asked["ConsistentRead"]
        return {"Responses": {"orders": [first]}, "UnprocessedKeys": {"orders": {"Keys": rest}} if rest else {}}

    with scripted_dynamodb(process_one, DESCRIPTION) as server:
        assert ingest(source=pa.table({"id": range(20)}), sink=scripted_sink(server)).verified
    assert (stored, len(server.requests)) == ([{"id": {"N": str(n)}} for n in range(20)], 40)


@pytest.mark.parametrize(
    ("answer", "kind", "message"),
    [
        (lambda request: {"UnprocessedItems": request["RequestItems"]}, TransientError, "'write_capacity'"),
        (lambda _: refusal("ProvisionedThroughputExceededException"), TransientError, "'write_capacity'"),
        (lambda _: refusal("ValidationException", message="secret"), DataError, "refused a request"),
    ],
)
def test_a_table_that_takes_nothing_fails_the_job(monkeypatch, answer, kind, message):
    monkeypatch.setattr("airflow_provider_megadiff.runtime.retries.FIRST_WAIT", 0)
    with scripted_dynamodb(answer, DESCRIPTION) as server, pytest.raises(kind, match=message) as error:
        ingest(source=pa.table({"id": [1]}), sink=scripted_sink(server))
    assert "secret" not in str(error.value)


def test_writes_are_spaced_by_the_capacity_that_they_use(monkeypatch):
    waits = []
    monkeypatch.setattr("airflow_provider_megadiff.stores.dynamodb.writes.time", type("Clock", (), {"monotonic": int}))
    monkeypatch.setattr(WriteLimiter, "wait_for", lambda limiter, units: waits.append(limiter.reserve(units)))
    monkeypatch.setattr(sink_module, "_REQUESTS_AT_ONCE", 1)
    with scripted_dynamodb(lambda _: {"ConsumedCapacity": [{"CapacityUnits": 8}]}, DESCRIPTION) as server:
        sink = scripted_sink(server) | {"write_capacity": 4, "verify": False}
        ingest(source=pa.table({"id": range(6), "s": ["x" * 1500] * 6}), sink=sink)
    assert [len(request["RequestItems"]["orders"]) for request in server.requests] == [2, 2, 2]
    assert waits == [0, 2, 4]
    assert pickle.loads(pickle.dumps(WriteLimiter(4))).rate == 4


def test_spark_gives_the_same_items_and_counts(make, engine):
    sink, rows = make(), pa.table({"id": [1, 1, 2], "v": [2, 1, 1]})
    for settings in ({}, {"write_capacity": 1000}):
        result = ingest(source=rows, steps=BY_VERSION, sink=sink | settings, engine=engine)
        assert (result.rows_written, result.rows_superseded, result.verified) == (3, 1, True)
    assert sorted(read_texts(source_of(sink)), key=str) == [{"id": "1", "v": "2"}, {"id": "2", "v": "1"}]


def test_a_request_of_large_items_stays_within_16_mb():
    sizes = []

    def measure(request):
        sizes.append(len(json.dumps(request)))
        return {}

    with scripted_dynamodb(measure, DESCRIPTION) as server:
        rows = pa.table({"id": range(8), "s": ["\1" * 400_000] * 8})
        ingest(source=rows, sink=scripted_sink(server) | {"verify": False})
    assert max(sizes) < 16 * 10**6 < sum(sizes)
