"""Matching rows that may repeat, in DuckDB, which spills what does not fit in memory.

Equal rows cancel first. What is left of each key pairs one to one, in the order of the rows' canonical text. Where
rows can be equal without being identical, `assignment` pairs them before that.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.diff.matching.assignment import MAX_GROUP_ROWS, UNPAIRED, assign_partners
from airflow_provider_megadiff.diff.matching.counts import MatchCounts
from airflow_provider_megadiff.diff.matching.findings import Findings, MatchTask
from airflow_provider_megadiff.diff.planning.plan import Plan
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.runtime.batches import BATCH_BYTES, BATCH_ROWS, Batches, coalesce
from airflow_provider_megadiff.runtime.partitioning import HASH
from airflow_provider_megadiff.runtime.spill import SpillBuffer
from airflow_provider_megadiff.runtime.workspace import Workspace
from airflow_provider_megadiff.spec.summary import SIDES
from airflow_provider_megadiff.values import arrays
from airflow_provider_megadiff.values.json import documents

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_PASSES = (1, 4, 16, 64)
_ASSIGNED_ROWS = 8192


def match_duplicates(brief: MatchTask, inputs: Sequence[Callable[[], Batches]], workspace: Workspace) -> MatchCounts:
    tally = _matched(brief, inputs, workspace)
    if tally.duplicates.total() and 0 < tally.differing <= brief.max_keys:
        differing = [partial(_with_keys, brief.plan, pa.array(tally.keys), read) for read in inputs]
        own = _matched(MatchTask(brief.plan, None), differing, workspace)
        tally.of_keys = Counter(equal=own.equal, tolerated=own.tolerated)
        tally.of_keys.update(own.duplicates)
    return tally


def _with_keys(plan: Plan, keys: pa.Array, read: Callable[[], Batches]) -> Batches:
    return filter(len, (rows.filter(pc.is_in(plan.key_texts(rows), keys)) for rows in read()))


def _matched(brief: MatchTask, inputs: Sequence[Callable[[], Batches]], workspace: Workspace) -> MatchCounts:
    import duckdb

    try:
        with workspace.sql() as sql, brief.findings() as findings:
            _Repeats(brief.plan, inputs, sql, workspace).match(findings)
    except duckdb.OutOfMemoryException:
        raise JobError(
            "Too many rows share one key to match them in this much memory. Add a key, or raise 'memory_limit'."
        ) from None
    return findings.tally


class _Repeats:
    def __init__(
        self, plan: Plan, inputs: Sequence[Callable[[], Batches]], sql: "DuckDBPyConnection", workspace: Workspace
    ) -> None:
        self._plan, self._inputs, self._sql, self._workspace = plan, inputs, sql, workspace
        sample = next(chain.from_iterable(read() for read in inputs)).drop_columns(HASH)
        self._schema = sample.schema
        self._batch_rows = max(1, min(BATCH_ROWS, BATCH_BYTES * sample.num_rows // sample.nbytes))
        self._fields, self._keys = ", ".join(self._schema.names), ", ".join(plan.identity_fields)
        self._sources = [name for name in self._schema.names if name in plan.source_fields]
        self._compared = [name for name in self._schema.names if name not in self._sources]

    def match(self, findings: Findings) -> None:
        self._count()
        self._define_surplus()
        if self._plan.keys:
            extra = self._numbers(
                "SELECT sum(greatest(lefts - 1, 0)), sum(greatest(rights - 1, 0)) "
                f"FROM (SELECT sum(lefts) AS lefts, sum(rights) AS rights FROM counted GROUP BY {self._keys})"
            )
            findings.tally.duplicates.update(dict(zip(SIDES, extra, strict=True)))
        unequal = chain(self._assign(findings), self._cancel(findings))
        if self._plan.keys or self._plan.loose_columns:
            self._pair(findings, unequal)
        else:
            for index, rows in unequal:
                findings.add_only(SIDES[index], rows)

    def _numbers(self, query: str) -> list[int]:
        return [number or 0 for number in self._sql.execute(query).fetchall()[0]]

    @contextmanager
    def _streaming(self, batches: Batches, **extra: pa.DataType) -> Iterator[None]:
        """Offer batches as the table `incoming`. DuckDB would wrap an error in reading them in one of its own."""
        failures = []

        def guarded() -> Batches:
            try:
                yield from batches
            except Exception as error:
                failures.append(error)

        schema = pa.schema([*self._schema, *extra.items()])
        self._sql.register("incoming", pa.RecordBatchReader.from_batches(schema, guarded()))
        yield
        for error in failures:
            raise error

    def _count(self) -> None:
        """Make `counted`: each distinct row, with how often each side has it."""
        import duckdb

        for passes in _PASSES:
            try:
                for share in range(passes):
                    self._count_share(share, passes)
                return
            except duckdb.OutOfMemoryException:  # spilling alone does not save a large group-by
                if passes == _PASSES[-1]:
                    raise

    def _count_share(self, share: int, passes: int) -> None:
        into = "INSERT INTO counted" if share else "CREATE OR REPLACE TEMP TABLE counted AS"
        chosen = f"hash(hash({self._fields}), 1) % {passes} = {share}" if passes > 1 else "true"
        rows = (_sided(batch, index) for index, read in enumerate(self._inputs) for batch in coalesce(read()))
        with self._streaming(rows, side=pa.int8()):
            self._sql.execute(
                f"{into} SELECT {self._fields}, count(*) - sum(side)::BIGINT AS lefts, sum(side)::BIGINT AS rights "
                f"FROM incoming WHERE {chosen} GROUP BY {self._fields}"
            )

    def _results(self, query: str) -> Batches:
        for batch in self._sql.sql(query).to_arrow_reader(self._batch_rows):
            self._workspace.monitor.check()
            yield batch

    def _rows(self, batch: pa.RecordBatch, first: int = 0) -> pa.RecordBatch:
        return pa.record_batch(
            [batch.column(first + index).cast(field.type) for index, field in enumerate(self._schema)], self._schema
        )

    def _define_surplus(self) -> None:
        """Make the view `surplus`: each distinct row that does not cancel, with how often it is left on each side."""
        rows = (
            f"SELECT {self._fields}, greatest(lefts - rights, 0) AS lefts, greatest(rights - lefts, 0) AS rights "
            "FROM counted WHERE counted.lefts <> counted.rights"
        )
        if self._sources:  # rows that only their sources spell differently cancel too
            left, right = (
                f"least({own}, greatest(sum({own}) OVER so_far - sum({other}) OVER alike, 0))::BIGINT AS {own}"
                for own, other in (("lefts", "rights"), ("rights", "lefts"))
            )
            rows = (
                f"SELECT {self._fields}, {left}, {right} FROM ({rows}) "
                f"WINDOW alike AS (PARTITION BY {', '.join(self._compared)}), "
                f"so_far AS (PARTITION BY {', '.join(self._compared)} ORDER BY {', '.join(self._sources)})"
            )
        self._sql.execute(f"CREATE TEMP VIEW surplus AS {rows}")

    def _cancel(self, findings: Findings) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Count the rows that cancel. Yields the others, once for each repeat, with the number of their side."""
        findings.tally.equal += self._numbers("SELECT sum(lefts) FROM counted")[0]
        for batch in self._results("FROM surplus"):
            rows = self._rows(batch)
            findings.tally.equal -= int(batch["lefts"].to_numpy().sum())
            for index, side in enumerate(("lefts", "rights")):
                ends = np.cumsum(batch[side].to_numpy())
                for start in range(0, ends[-1], self._batch_rows):
                    places = np.arange(start, min(start + self._batch_rows, ends[-1]))
                    yield index, rows.take(ends.searchsorted(places, "right"))

    def _assign(self, findings: Findings) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Take out of `counted` the groups of rows that can pair in several ways, and pair the equal ones.

        Yields the rows that are left, with the number of their side.
        """
        if not self._plan.loose_columns:
            return
        loose = {name for column in self._plan.loose_columns for name in column.fields}
        shared = [name for name in self._compared if name not in loose or name in self._plan.identity_fields]
        names = ", ".join(shared)
        self._sql.execute(
            f"CREATE TEMP TABLE contested AS SELECT {names}, row_number() OVER () AS number FROM ("
            f"SELECT {names} FROM surplus GROUP BY ALL HAVING sum(lefts) > 0 AND sum(rights) > 0 INTERSECT "
            f"SELECT {names} FROM counted GROUP BY ALL HAVING sum(lefts + rights) <= {MAX_GROUP_ROWS})"
        )
        joined = " AND ".join(f"counted.{name} IS NOT DISTINCT FROM contested.{name}" for name in shared)
        query = f"SELECT counted.*, number FROM counted JOIN contested ON {joined} ORDER BY number"
        for batch in _whole_groups(self._results(query)):
            self._workspace.monitor.check()
            places = np.repeat(np.tile(np.arange(len(batch)), 2), np.concatenate([batch["lefts"], batch["rights"]]))
            is_right = np.arange(len(places)) >= batch["lefts"].to_numpy().sum()
            rows, numbers = self._rows(batch).take(places), batch["number"].to_numpy()
            partners = assign_partners(self._plan, rows, numbers[places] - numbers[0], is_right, self._batch_rows)
            paired = np.flatnonzero(~is_right & (partners != UNPAIRED))
            findings.add_pairs(rows.take(paired), rows.take(partners[paired]), np.ones(len(paired), np.bool_))
            for index, on_side in enumerate((~is_right, is_right)):
                if (unpaired := on_side & (partners == UNPAIRED)).any():
                    yield index, rows.filter(unpaired)
        self._sql.execute(f"DELETE FROM counted USING contested WHERE {joined}")

    def _pair(self, findings: Findings, unequal: Iterator[tuple[int, pa.RecordBatch]]) -> None:
        spool = SpillBuffer(self._workspace)
        for index, rows in unequal:
            spool.add(_sided(rows, index).append_column("text", self._order(rows)))
        if not spool.bytes:
            return
        with self._streaming(spool.read(), side=pa.int8(), text=pa.string()):
            self._sql.execute(
                f"CREATE TEMP TABLE ranked AS SELECT {self._fields}, side, "
                f"row_number() OVER (PARTITION BY {self._keys}, side ORDER BY text) AS place FROM incoming"
            )
        spool.discard()
        partners = " AND ".join(
            f"l.{name} IS NOT DISTINCT FROM r.{name}" for name in [*self._plan.identity_fields, "place"]
        )
        for batch in self._results(
            "SELECT l.*, r.* FROM (FROM ranked WHERE side = 0) AS l "
            f"FULL JOIN (FROM ranked WHERE side = 1) AS r ON {partners}"
        ):
            half = batch.num_columns // 2
            left, right = self._rows(batch), self._rows(batch, half)
            has_left, has_right = arrays.present(batch.column(half - 1)), arrays.present(batch.column(2 * half - 1))
            findings.add_pairs(left, right, has_left & has_right)
            findings.add_only("left", left.filter(~has_right))
            findings.add_only("right", right.filter(~has_left))

    def _order(self, rows: pa.RecordBatch) -> pa.Array:
        """Tokens change from run to run, so they only break ties."""
        texts = {column.name: column.texts(rows) for column in self._plan.columns}
        shown = documents.objects(
            {column.name: column.blanked(texts[column.name]) for column in self._plan.columns}, len(rows)
        )
        masked = {column.name: texts[column.name] for column in self._plan.columns if column.is_masked}
        return arrays.concat(shown, documents.objects(masked, len(rows)))


def _whole_groups(batches: Batches) -> Batches:
    """Cut counted rows, which are sorted by `number`, into small batches that split no group."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        rows = pa.concat_batches([*held, batch])
        starts = np.flatnonzero(np.diff(rows["number"].to_numpy(), prepend=0))
        sizes = rows["lefts"].to_numpy() + rows["rights"].to_numpy()
        shares = (np.cumsum(sizes) - sizes)[starts] // _ASSIGNED_ROWS
        cuts = starts[np.diff(shares, prepend=-1) != 0].tolist()
        yield from (rows[start:end] for start, end in pairwise(cuts))
        held = [rows[cuts[-1] :]]
    yield from held


def _sided(rows: pa.RecordBatch, index: int) -> pa.RecordBatch:
    rows = rows.drop_columns(HASH) if HASH in rows.schema.names else rows
    return rows.append_column("side", pa.array(np.full(rows.num_rows, index, np.int8)))
