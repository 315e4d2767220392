import json
import pickle
from collections import Counter
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings, strategies as st

from airflow_provider_megadiff import compare
from airflow_provider_megadiff.engines.embedded import _LocalRows
from tests.support import datasets, strategies
from tests.support.avro import by_fastavro
from tests.support.ingest import Jobs, batch, cast, cleanse, derive, in_batches, python, rows_of, tag, validate

SINKS = ["avro", "parquet", "jsonl"]
NOW = "2024-05-01T10:00:00Z"

ROW = st.fixed_dictionaries(
    {
        "id": st.integers(0, 3).map(str),
        "shop": st.sampled_from(["a", "b", None]),
        "the note": strategies.awkward_text | st.none(),
        "at": st.sampled_from(["2024-05-01T10:00:00.5Z", "2024-05-02 03:00:00", None]),
        "user": st.none()
        | st.fixed_dictionaries({"$age": st.integers(0, 99) | st.none(), "tags": st.lists(st.just("t"), max_size=2)}),
    }
)
STEPS = [
    cast({"id": "long not null", "at": "timestamp(ms)"}, timezone="Asia/Tokyo"),
    cast({"user": {"$age": "decimal(4,1)", "tags": "any"}}),
    derive(
        {"name": "tag", "source": "user.tags[0]", "optional": True},
        {"name": "day", "type": "date", "source": "at", "truncate_times": True},
    ),
    derive({"name": "loaded", "source": "currentdate"}, {"name": "the note", "type": "regexp", "source": "the note"}),
    tag(primary_key="id"),
    cleanse(nested=True),
    validate(required="id", max_rows=100),
    batch(keep=["id", "shop"], into="rows", size=2),
    batch(keep="id", into="rest", container="map"),
    batch(keep="id", into="record", container="record"),
]
STEP_LISTS = st.lists(st.booleans(), min_size=len(STEPS), max_size=len(STEPS)).map(
    lambda chosen: [step for step, wanted in zip(STEPS, chosen, strict=True) if wanted]
)
TYPES = pa.schema(
    {"id": pa.string(), "shop": pa.string(), "the note": pa.string(), "at": pa.string()}
    | {"user": pa.struct({"$age": pa.int64(), "tags": pa.list_(pa.string())})}
)


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return lambda: Jobs(tmp_path_factory.mktemp("property"))


def jobs_settings(examples):
    """Whole jobs are too slow to shrink."""
    return settings(max_examples=examples, phases=[Phase.generate])


def content(dataset):
    schema, table = datasets.read(dataset)
    return schema, datasets.texts(schema, table)


@jobs_settings(30)
@given(st.lists(ROW, min_size=1, max_size=6), st.booleans(), STEP_LISTS, st.data())
def test_any_split_of_the_steps_into_jobs_gives_the_fused_dataset(fresh, rows, typed, steps, data):
    jobs = fresh()
    source = pa.Table.from_pylist(rows, TYPES) if typed else jobs.source(rows) | {"protect": "the note"}
    steps = list(steps)
    if data.draw(st.booleans()):  # ciphertext is random, so it is opened again at the end
        steps = [
            {"type": "encrypt", "fields": "shop", "clear": ["shop", "the note"], "keyring": jobs.keyring},
            *(step for step in steps if "shop" not in step.get("keep", ())),
            {"type": "decrypt", "keyring": jobs.keyring},
        ]
    fused = jobs.run(source, *steps, now=NOW).dataset
    cuts = sorted(data.draw(st.sets(st.integers(0, len(steps)), min_size=1, max_size=3)))
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        source = jobs.run(source, *steps[start:end], now=NOW, sink=jobs.sink(data.draw(st.sampled_from(SINKS)))).dataset
    assert content(source) == content(fused)


@jobs_settings(20)
@given(st.lists(ROW | ROW.map(lambda row: row | {"id": "bad"}), min_size=2, max_size=12), STEP_LISTS, st.integers(1, 4))
def test_the_size_of_batches_plays_no_part_and_no_row_is_lost(fresh, rows, steps, size):
    jobs, table = fresh(), pa.Table.from_pylist(rows, TYPES)

    def outcome(source):
        result = jobs.run(source, *steps, now=NOW, quarantine=jobs.quarantine)
        if not any(step.get("size") for step in steps):
            assert result.rows_written + result.rows_rejected == len(rows)
        return content(result.dataset), Counter(map(repr, rows_of(result.quarantine)))

    assert outcome(in_batches(table, size)) == outcome(table)


@pytest.mark.parametrize("kind", SINKS)
@jobs_settings(10)
@given(st.lists(st.tuples(strategies.json_texts, strategies.json_texts), min_size=1, max_size=4))
def test_ingested_documents_match_their_source(fresh, kind, pairs):
    jobs = fresh()
    source = jobs.file(
        "in.json",
        f"[{','.join(json.dumps({'a': 0, 'b c': 1}).replace('0', '%s').replace('1', '%s') % pair for pair in pairs)}]",
    )
    assert compare(source, jobs.run(source, sink=jobs.sink(kind)).dataset).summary.verdict == "match"


COLUMNS = {
    "long": st.integers(-(2**63), 2**63 - 1),
    "decimal(20,4)": st.decimals(-(10**15), 10**15, places=4),
    "double": st.floats(allow_nan=False),
    "boolean": st.booleans(),
    "date": st.dates(),
    "timestamp": st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)),
    "time": st.times(),
    "string": strategies.awkward_text.filter(lambda text: "\0" not in text),
}


@pytest.mark.parametrize("kind", SINKS)
@jobs_settings(10)
@given(
    st.lists(st.tuples(st.integers(0, 9), *(values | st.none() for values in COLUMNS.values())), min_size=1, max_size=5)
)
def test_cast_cells_match_their_source_and_fastavro_reads_the_same_values(fresh, kind, rows):
    jobs, names = fresh(), [f"c{index}" for index in range(len(COLUMNS) + 1)]
    lines = [
        ",".join("" if value is None else '"{}"'.format(str(value).replace('"', '""')) for value in row) for row in rows
    ]
    source = jobs.source("\n".join([",".join(names), *lines, ""]))
    result = jobs.run(source, cast(dict(zip(names, ["int", *COLUMNS], strict=True))), sink=jobs.sink(kind))
    assert compare(source, result.dataset).summary.verdict == "match"
    if kind == "avro":
        assert [tuple(record.values()) for record in by_fastavro(jobs.folder / "out0")[1]] == rows


def test_every_step_and_its_results_can_be_sent_to_another_process(jobs, monkeypatch):
    def copied(value):
        return pickle.loads(pickle.dumps(value))

    def sending(original):
        return lambda rows, task: original(rows, task if "<locals>" in repr(task)[:80] else copied(task))

    for name in ("run", "stage"):
        monkeypatch.setattr(_LocalRows, name, sending(getattr(_LocalRows, name)))
    rows = [{"id": id_, "shop": "a", "the note": "n", "at": NOW, "user": {"$age": 1}} for id_ in ("1", "x", "2")]
    checks = validate(
        unique="id", rate={"at_least": 1, "against": [{"source": pa.table({"a": ["x"]}), "filters": {"a": "x"}}]}
    )
    steps = [
        python(function="pyarrow:record_batch"),
        *STEPS,
        checks,
        {"type": "encrypt", "fields": "record", "keyring": jobs.keyring},
    ]
    assert jobs.run(rows, *steps, quarantine=jobs.quarantine).rows_written == 2


TYPE_NAMES = st.recursive(
    st.sampled_from(
        [
            "string",
            "boolean",
            "int",
            "float",
            "double",
            "decimal(6,2)",
            "bytes",
            "uuid",
            "null",
            "any",
            "json",
            "date",
            "time(s)",
            "timestamp(ns)",
            "epoch_ms",
            "enum(a, b)",
        ]
    ),
    lambda inner: st.one_of(
        inner.map("array<{}>".format),
        inner.map("map<{} not null>".format),
        st.builds('record<a: {}, "": {}>'.format, inner, inner),
        st.builds("union<{}, {}>".format, inner, inner),
    ),
    max_leaves=3,
)
VALUES = st.one_of(
    st.lists(strategies.json_texts, min_size=1, max_size=5).map(lambda texts: pa.array(texts, pa.json_())),
    strategies.arrow_types.flatmap(strategies.arrays_of),
    st.sampled_from(
        [pa.array([[b"0123456789abcdef", None]], pa.list_(pa.binary(16))).cast(pa.list_(pa.uuid())), pa.nulls(2)]
    ),
)


@jobs_settings(40)
@given(VALUES, TYPE_NAMES, st.booleans())
def test_any_value_fits_any_type_or_is_rejected(fresh, values, to, lenient):
    jobs = fresh()
    losses = dict.fromkeys(("leading_zeros", "nearest_float", "truncate_times"), lenient)
    result = jobs.run(pa.table({"v": values}), cast({"v": to}, **losses), quarantine=jobs.quarantine)
    assert len(rows_of(result.dataset)) + len(rows_of(result.quarantine)) == len(values)


@jobs_settings(20)
@given(VALUES, st.sampled_from(["array", "map", "record"]))
def test_any_value_comes_through_the_steps_unchanged(fresh, values, container):
    jobs, table = fresh(), pa.table({"id": pa.array(range(len(values)), pa.int64()), "v": values})
    steps = [
        derive({"name": "copy", "source": "v"}),
        python(function="pyarrow:record_batch"),
        cleanse(pattern="#", nested=True),
        validate(unique=["id", "v"]),
        batch(keep=["id", "v"], into="rest", container=container),
        derive({"name": "back", "source": "rest[0].copy" if container == "array" else "rest.copy", "optional": True}),
    ]
    _, found = content(jobs.run(table, *steps).dataset)
    assert found["back"] == found["v"] == datasets.texts(*datasets.read(table))["v"]
