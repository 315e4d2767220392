"""Under a repeated key, the saved rows do not depend on the order in which the rows arrive."""

import random

import pyarrow as pa
import pytest

from airflow_provider_megadiff import compare


def list_saved_rows(sides, seed, rules):
    chance = random.Random(seed)
    left, right = (pa.Table.from_pylist(chance.sample(rows, len(rows))) for rows in sides)
    with compare(left, right, keys="id", rules=rules) as result:
        return sorted(map(repr, result.side_by_side.to_arrow().to_pylist()))


@pytest.mark.parametrize("tolerance", [{}, {"tolerance": 1}])
def test_rows_that_differ_only_in_what_a_rule_forgives(tolerance):
    left = [{"id": key, "name": name, "amount": 10} for key in range(50) for name in ("ab", "Ab", "aB", "AB")]
    right = [{"id": key, "name": "ab", "amount": amount} for key in range(50) for amount in (11, 20)]
    rules = [{"path": "*", "ignore_case": True} | tolerance]
    first, *others = (list_saved_rows([left, right], seed, rules) for seed in range(4))
    assert len(first) == (150 if tolerance else 200)
    assert others == [first] * 3
