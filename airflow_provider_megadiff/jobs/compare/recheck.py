"""Read the differing keys again, since a row that changes during a scan is the commonest false alarm."""

from functools import partial

import pyarrow as pa

from airflow_provider_megadiff.diff.matching.counts import MatchCounts
from airflow_provider_megadiff.diff.matching.findings import MatchTask
from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.jobs.compare.scan import scan
from airflow_provider_megadiff.jobs.compare.sides import Sides
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.spec.compare import Recheck
from airflow_provider_megadiff.spec.summary import SIDES, RecheckCount, Side
from airflow_provider_megadiff.stores.survey import DocumentStats, survey
from airflow_provider_megadiff.values.json import documents


class Rechecker:
    """Fetches differing rows again. Make it before the first pass, so that it can refuse an unsuitable job early."""

    def __init__(self, settings: Recheck, sides: Sides) -> None:
        self._settings, self._sides, self._keys = settings, sides, sides.alignment.plan.keys
        if not self._keys:
            raise JobError("'recheck' fetches rows again by their keys. Give the job 'keys'.")
        if any(key.is_masked for key in self._keys):
            raise JobError("'recheck' cannot fetch rows by a masked or protected key. Drop one or the other.")
        if not any(source.store.fetch for source in sides.inputs.values()):
            raise JobError("'recheck' is for live tables, and neither side is DynamoDB or SQL. Drop it.")
        for side, opened in sides.inputs.items():
            if opened.store.fetch and opened.source.steps:
                raise JobError(
                    f"'recheck' cannot fetch rows of the {side} side again: it has 'steps', so its keys may not be "
                    "those of its table. Drop 'recheck', or do the steps' work in a 'query' or with 'rules'."
                )

    def settle(self, run: Run, task: MatchTask, first: MatchCounts) -> tuple[MatchCounts, RecheckCount]:
        """Compare the differing keys again, and return the counts with their new outcome in place of the first."""
        if not first.differing:
            return first, RecheckCount(keys=0, settled=0)
        skipped = first, RecheckCount(keys=0, settled=0, skipped=True)
        if first.differing > self._settings.max_keys:
            return skipped
        keys = pa.array(first.keys, pa.string()).unique()
        run.monitor.begin(f"Fetching {len(keys):,} keys again in {self._settings.delay:g} s")
        run.monitor.check(wait=self._settings.delay)
        left, right = (self._rows(run, side, keys) for side in SIDES)
        if left is None or right is None:
            return skipped
        streams = self._sides.streams
        second, _ = scan(run, task, {"left": (left, streams["left"]), "right": (right, streams["right"])}, keys)
        if second.differing > self._settings.max_keys:
            return skipped
        second.equal += first.equal - first.of_keys["equal"]
        second.evidence.breakdown.copy_left_from(first.evidence.breakdown)
        second.tolerated += first.tolerated - first.of_keys["tolerated"]
        second.duplicates.update({side: first.duplicates[side] - first.of_keys[side] for side in SIDES})
        return second, RecheckCount(keys=len(keys), settled=len(keys) - len(set(second.keys)))

    def _rows(self, run: Run, side: Side, keys: pa.Array) -> Rows | None:
        """Read at least the rows with these keys. Return None if they now have a field that the plan does not know."""
        source = self._sides.inputs[side]
        store = source.store
        if store.fetch is None:
            return source.rows
        splits = store.fetch(build_lookups(self._sides, side, keys))
        if store.with_marks:
            splits = list(map(store.with_marks, splits))
        rows, by_split = run.engine.rows(splits).stage(partial(survey, store.schema, store.label))
        return rows if DocumentStats.combine(by_split).types.keys() <= set(source.stream.view.stored_names) else None


def build_lookups(sides: Sides, side: Side, keys: pa.Array) -> pa.Table:
    """Turn keys into the table that a side's `fetch` takes.

    It has only the key columns that are compared as they are stored. A store knows no other form of a key, and a
    row that it failed to find would seem to be gone.
    """
    view = sides.inputs[side].stream.view
    stored_names = dict(zip(view.schema.names, view.stored_names, strict=True))
    lookups = {
        stored_names[key.sides[side].column.name]: documents.nulls_as_absent(documents.pick(keys, (index,)))
        for index, key in enumerate(sides.alignment.plan.keys)
        if key.is_as_stored(side)
    }
    return pa.table(lookups)
