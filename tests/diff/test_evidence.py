import json
import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, strategies as st

from airflow_provider_megadiff.diff.evidence import Evidence, excerpts, shared_start
from airflow_provider_megadiff.diff.sampling import RowSample, rank_texts


def changes(keys, pattern="v", reason="value", left="1", right="2"):
    keys = [f"[{key}]" for key in keys]
    cells = {"path": pattern, "left": left, "right": right, "reason": reason, "pattern": pattern}
    columns = {name: [cell] * len(keys) if isinstance(cell, str) else cell for name, cell in cells.items()}
    return pa.record_batch({name: pa.array(column, pa.string()) for name, column in {"key": keys, **columns}.items()})


def gathered(*batches):
    evidence = Evidence()
    for batch in batches:
        evidence.add_changes(batch, rank_texts(batch["key"]))
    return evidence


def test_a_small_difference_is_kept_whole():
    evidence = gathered(changes(range(300)), changes([]), changes(range(300, 400)))
    (sample,) = evidence.at("v").values()
    assert evidence.is_whole(sample)
    assert {change.key for change in sample.items} == {f"[{key}]" for key in range(400)}


def test_the_sample_is_the_same_however_the_work_was_divided():
    rows = changes(range(20_000))
    merged = Evidence()
    for start in reversed(range(0, 20_000, 4000)):
        merged.merge(pickle.loads(pickle.dumps(gathered(rows.slice(start, 1000), rows.slice(start + 1000, 3000)))))
    whole = gathered(rows)
    sample = merged.at("v")["value"]
    assert (sample.seen, len(sample.items), merged.is_whole(sample)) == (20_000, 500, False)
    assert sample.items == whole.at("v")["value"].items


def test_the_sample_is_spread_over_all_keys():
    sample = gathered(changes(range(50_000))).at("v")["value"]
    fifths = np.bincount([json.loads(change.key)[0] // 10_000 for change in sample.items])
    assert all(70 < count < 130 for count in fifths)


def test_a_rare_reason_keeps_its_example():
    evidence = gathered(changes(range(20_000)), changes([-1], reason="null", right="null"))
    assert list(evidence.at("v")) == ["value", "null"]
    assert evidence.at("v")["null"].items == [("[-1]", "v", "1", "null")]


def test_it_stays_small_with_long_values_many_patterns_or_one_key():
    long = f'"{"x" * 100_000}'
    patterns = [f"m.k{index}" for index in range(5000)]
    evidence = gathered(
        changes(range(200), left=f'{long}a"', right=f'{long}b"'),
        changes([1] * 20_000, pattern="w"),
        changes(range(5000), pattern=patterns),
    )
    assert len(pickle.dumps(evidence)) < 600_000
    assert evidence.at("v")["value"].items[0].left.endswith('xa"')
    assert len(evidence.at("w")["value"].items) == 500


def test_after_patterns_were_forgotten_no_sample_claims_to_be_whole():
    many = changes(range(1000), pattern=[f"m.k{index}" for index in range(1000)])
    evidence = gathered(many, changes([1, 2], pattern="m.k999"))
    assert not evidence.is_whole(evidence.at("m.k999")["value"])


def sampled(*batches):
    sample = RowSample(20_000)
    for batch in batches:
        sample.add(rank_texts(batch["id"]), batch.take)
    return sample


@pytest.mark.parametrize(("length", "kept"), [(1, range(20_000, 20_001)), (1000, range(3000, 4500))])
def test_a_sample_of_rows_is_bounded_and_the_same_however_the_work_was_divided(length, kept):
    rows = pa.record_batch(
        {"id": [str(n) for n in range(30_000)], "v": ["x" * (n % 3 * length) for n in range(30_000)]}
    )
    merged = RowSample(20_000)
    for start in reversed(range(0, 30_000, 10_000)):
        merged.merge(pickle.loads(pickle.dumps(sampled(rows.slice(start, 100), rows.slice(start + 100, 9900)))))
    assert merged.seen == 30_000
    assert len(merged) in kept
    assert merged.rows == sampled(rows).rows


@given(st.lists(st.text(max_size=200), min_size=1, max_size=8))
def test_a_rank_depends_on_its_key_alone(keys):
    assert rank_texts(pa.array(keys)).tolist() == [rank_texts(pa.array([key]))[0] for key in keys]


@given(st.text("ab", max_size=300), st.text("ab", max_size=50), st.text("ab", max_size=50))
def test_excerpts_show_where_long_values_differ(start, left_end, right_end):
    left, right = f"{start}x{left_end}", f"{start}y{right_end}"
    assert shared_start(left, right) == len(start)
    first, second = excerpts(left, right, 40)
    assert first.index("x") == second.index("y")
    assert max(len(first), len(second)) <= 42
