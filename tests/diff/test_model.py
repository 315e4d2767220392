"""The comparison against a naive one, on random data and along each of its ways."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

from airflow_provider_megadiff import all_strings, compare
from airflow_provider_megadiff.diff.matching import duplicates
from airflow_provider_megadiff.engines import embedded
from airflow_provider_megadiff.runtime.partitioning import HASH
from airflow_provider_megadiff.values.json.documents import objects
from tests.support import model
from tests.support.strategies import SCALARS, arrays_of, arrow_types
from tests.support.summaries import without_times

RULES = st.fixed_dictionaries(
    {}, optional=dict.fromkeys(["trim", "ignore_case", "empty_equals_null", "null_equals_missing"], st.just(True))
)


def colliding(batch, by, workspace, add_hash=embedded.add_hash):
    batch = add_hash(batch, by, workspace)
    return batch.set_column(batch.num_columns - 1, HASH, pa.array(batch[HASH].to_numpy() >> 61 << 61))


def unfit(partitioner, partitions=embedded.Partitioner.partitions):
    return (replace(part, fits=False) for part in partitions(partitioner))


WAYS = {
    "usual": [],
    "hashes collide": [(embedded, "add_hash", colliding)],
    "too large for memory": [(embedded.Partitioner, "partitions", unfit), (duplicates, "_PASSES", (2,))],
}


@pytest.mark.parametrize("way", WAYS)
@settings(max_examples=50)
@given(sides=model.sides(), keyed=st.booleans(), rule=RULES, tolerance=st.sampled_from([None, "0.5", "1"]))
def test_documents_compare_as_the_model_says(tmp_path_factory, way, sides, keyed, rule, tolerance):
    folder = tmp_path_factory.mktemp("model")
    rule = {**rule, "tolerance": tolerance} if keyed and tolerance else rule
    files = [model.write_lines(folder / f"{index}.jsonl", rows) for index, rows in enumerate(sides)]
    with ExitStack() as patches:
        for patch in WAYS[way]:
            patches.enter_context(mock.patch.object(*patch))
        found = compare(*files, keys=["id"] * keyed, rules=[{"path": "*", **rule}] * bool(rule))
    summary = found.summary
    counts, changes = model.expected(*sides, keyed, rule)
    if "tolerance" in rule and any(summary.duplicate_keys.values()):  # several pairings may be equally good
        assert summary.equal == model.most_equal_pairs(*sides, rule)
        assert (summary.left_only, summary.right_only) == (counts["left_only"], counts["right_only"])
    else:
        assert model.actual(found) == (counts, changes)
    assert summary.left_rows == len(sides[0]) == summary.equal + summary.changed + summary.left_only
    assert summary.right_rows == len(sides[1]) == summary.equal + summary.changed + summary.right_only
    assert found.left_only.to_arrow().num_rows == summary.left_only
    assert found.right_only.to_arrow().num_rows == summary.right_only
    extra = [len(rows) - len({repr(row["id"]) for row in rows}) if keyed else 0 for rows in sides]
    assert list(summary.duplicate_keys.values()) == extra


@settings(max_examples=120)
@given(data=st.data(), data_type=st.sampled_from(list(SCALARS)) | arrow_types, keyed=st.booleans())
def test_typed_values_are_equal_just_when_their_texts_are(data, data_type, keyed):
    pool = pa.concat_arrays([data.draw(arrays_of(data_type)), pa.nulls(1, data_type)])
    picks = st.lists(st.integers(0, len(pool) - 1), min_size=1, max_size=8)
    left, right = (pa.table({"v": pool.take(data.draw(picks))}) for _ in range(2))
    lefts, rights = (Counter(all_strings(side)["v"].to_pylist()) for side in (left, right))
    found = compare(left, right, keys=["v"] * keyed)
    assert found.summary.equal == (lefts & rights).total()
    for table, surplus in ((found.left_only, lefts - rights), (found.right_only, rights - lefts)):
        rows = table.to_arrow()
        texts = rows if rows.schema.field("v").metadata else all_strings(rows)
        assert Counter(texts["v"].to_pylist()) == surplus


@given(data=st.data(), data_type=arrow_types)
def test_a_table_matches_its_own_documents(tmp_path_factory, data, data_type):
    values = pa.concat_arrays([data.draw(arrays_of(data_type)), pa.nulls(1, data_type)])
    table = pa.table({"id": np.arange(len(values)), "v": values})
    texts = all_strings(table)
    lines = objects({name: texts[name].combine_chunks() for name in texts.column_names}, len(table)).to_pylist()
    (path := tmp_path_factory.mktemp("own") / "rows.jsonl").write_text("\n".join(lines))
    assert compare(table, path, keys="id").summary.equal == len(table)


@pytest.mark.parametrize("keys", [["id"], [], ["hot"]])
def test_the_answer_does_not_depend_on_the_memory(keys):
    ids = np.arange(300_000)
    left = pa.table({"id": ids, "hot": ids % 1000 == 0, "text": pa.array(ids * 7919).cast(pa.string())})
    texts = pa.array(np.where(ids % 100 == 7, -ids, ids * 7919)).cast(pa.string())
    right = left.set_column(2, "text", texts).take(np.random.default_rng(1).permutation(ids[5:]))
    small, large = (compare(left, right, keys=keys, memory_limit=limit).summary for limit in ("16MB", "2GB"))
    assert without_times(small) == without_times(large)
    assert (small.equal, small.changed + small.left_only, small.changed + small.right_only) == (296_995, 3005, 3000)


@pytest.mark.parametrize("distinct", [3_000, 200_000, 10**7])
def test_many_rows_with_some_repeats_add_up_as_multisets(distinct):
    """Enough rows to crowd the slots that propose partners, among keys that mostly repeat, often do, or seldom do."""
    random = np.random.default_rng(distinct)
    ids = random.integers(distinct, size=100_000)
    sides = [pa.table({"id": random.choice(ids, 70_000, False), "v": random.random(70_000) < 0.1}) for _ in range(2)]
    left_keys, right_keys = (Counter(side["id"].to_pylist()) for side in sides)
    lefts, rights = (Counter(zip(*side.to_pydict().values(), strict=True)) for side in sides)
    summary = compare(*sides, keys="id", keep_rows=False).summary
    assert summary.equal == (lefts & rights).total()
    assert summary.equal + summary.changed == (left_keys & right_keys).total()
    assert summary.duplicate_keys == {"left": 70_000 - len(left_keys), "right": 70_000 - len(right_keys)}
