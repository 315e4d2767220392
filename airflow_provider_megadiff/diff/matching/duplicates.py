"""Match rows whose keys may repeat, using DuckDB, which spills to disk what does not fit in memory.

Identical rows cancel first. The remaining rows of each key are paired one to one, in the order of their canonical text.
Where rows can be equal without being identical, `assignment` pairs them before that.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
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
from airflow_provider_megadiff.values.arrays import Indices
from airflow_provider_megadiff.values.sizes import measure_rows

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_PASSES = (1, 4, 16, 64)
_ASSIGNED_ROWS = 8192


def match_duplicates(task: MatchTask, inputs: Sequence[Callable[[], Batches]], workspace: Workspace) -> MatchCounts:
    """Match the rows of both sides, allowing for duplicate keys.

    Args:
        task: The plan, and where to save the difference.
        inputs: For each side, a function that reads its rows. It may be called more than once.
        workspace: The memory budget and temporary folder.

    Raises:
        JobError: The rows of one key do not fit in memory.
    """
    counts = _match(task, inputs, workspace)
    if counts.duplicates.total() and 0 < counts.differing <= task.max_keys:
        differing = [partial(_read_keys, task.plan, pa.array(counts.keys), read) for read in inputs]
        own = _match(MatchTask(task.plan, None), differing, workspace)
        counts.of_keys = Counter(equal=own.equal, tolerated=own.tolerated)
        counts.of_keys.update(own.duplicates)
    return counts


def _read_keys(plan: Plan, keys: pa.Array, read: Callable[[], Batches]) -> Batches:
    return filter(len, (rows.filter(pc.is_in(plan.key_texts(rows), keys)) for rows in read()))


def _match(task: MatchTask, inputs: Sequence[Callable[[], Batches]], workspace: Workspace) -> MatchCounts:
    import duckdb

    try:
        with workspace.sql() as sql, task.findings() as findings:
            _DuplicateMatcher(task.plan, inputs, sql, workspace).match(findings)
    except duckdb.OutOfMemoryException:
        raise JobError(
            "Too many rows share one key to match them in this much memory. Add a key, or raise 'memory_limit'."
        ) from None
    return findings.counts


class _DuplicateMatcher:
    """Runs the SQL that matches one set of rows."""

    def __init__(
        self, plan: Plan, inputs: Sequence[Callable[[], Batches]], sql: "DuckDBPyConnection", workspace: Workspace
    ) -> None:
        self._plan, self._inputs, self._sql, self._workspace = plan, inputs, sql, workspace
        self._schema = next(chain.from_iterable(read() for read in inputs)).drop_columns(HASH).schema
        self._largest_rows: Indices = np.empty(0, np.int64)
        """The sizes of as many of the largest rows as a batch may have, in ascending order."""
        self._fields, self._keys = ", ".join(self._schema.names), ", ".join(plan.identity_fields)
        self._sources = [name for name in self._schema.names if name in plan.source_fields]
        self._compared = [name for name in self._schema.names if name not in self._sources]

    def match(self, findings: Findings) -> None:
        """Match all the rows, and report the results to `findings`."""
        self._count()
        self._define_surplus()
        if self._plan.keys:
            extra = self._query_numbers(
                "SELECT sum(greatest(lefts - 1, 0)), sum(greatest(rights - 1, 0)) "
                f"FROM (SELECT sum(lefts) AS lefts, sum(rights) AS rights FROM counted GROUP BY {self._keys})"
            )
            findings.counts.duplicates.update(dict(zip(SIDES, extra, strict=True)))
        unequal = chain(self._assign(findings), self._cancel(findings))
        if self._plan.keys or self._plan.loose_columns:
            self._pair(findings, unequal)
        else:
            for index, rows in unequal:
                findings.add_only(SIDES[index], rows)

    @cached_property
    def _batch_rows(self) -> int:
        """How many rows to read at a time, once all are counted. A query may bring the largest ones together."""
        running_total = np.cumsum(self._largest_rows[::-1])
        return max(1, int(np.count_nonzero(running_total <= 2 * BATCH_BYTES)))

    def _read_rows(self, *, measure: bool) -> Batches:
        """Yield the rows of both sides, each with the index of its side."""
        for index, read in enumerate(self._inputs):
            for batch in coalesce(read()):
                if measure:
                    sizes = np.concatenate([self._largest_rows, measure_rows(batch.columns, len(batch))])
                    self._largest_rows = np.sort(sizes)[-BATCH_ROWS:]
                yield _add_side_column(batch, index)

    def _order_by(self, first: str) -> str:
        """Build an ORDER BY in which source values break ties, so that the saved rows do not depend on row order."""
        return f"ORDER BY {', '.join([first, *self._sources])}"

    def _query_numbers(self, query: str) -> list[int]:
        return [number or 0 for number in self._sql.execute(query).fetchall()[0]]

    @contextmanager
    def _register_incoming(self, batches: Batches, **extra: pa.DataType) -> Iterator[None]:
        """Register batches as the table `incoming`. An error in reading them is raised as is, not wrapped by DuckDB."""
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
        """Create the table `counted`: each distinct row, with the number of times that each side has it."""
        import duckdb

        for passes in _PASSES:
            try:
                for number in range(passes):
                    self._count_pass(number, passes)
                return
            except duckdb.OutOfMemoryException:  # a large GROUP BY can run out of memory even with spilling
                if passes == _PASSES[-1]:
                    raise

    def _count_pass(self, number: int, passes: int) -> None:
        """Count the rows of one pass.

        Passes split the rows by a hash of all their fields. The partitioning hash would not help: it covers only the
        key, and most of these rows share one.
        """
        into = "INSERT INTO counted" if number else "CREATE OR REPLACE TEMP TABLE counted AS"
        chosen = f"hash(hash({self._fields}), 1) % {passes} = {number}" if passes > 1 else "true"
        with self._register_incoming(self._read_rows(measure=number == 0), side=pa.int8()):
            self._sql.execute(
                f"{into} SELECT {self._fields}, count(*) - sum(side)::BIGINT AS lefts, sum(side)::BIGINT AS rights "
                f"FROM incoming WHERE {chosen} GROUP BY {self._fields}"
            )

    def _query_batches(self, query: str) -> Batches:
        for batch in self._sql.sql(query).to_arrow_reader(self._batch_rows):
            self._workspace.monitor.check()
            yield batch

    def _extract_rows(self, batch: pa.RecordBatch, first: int = 0) -> pa.RecordBatch:
        return pa.record_batch(
            [batch.column(first + index).cast(field.type) for index, field in enumerate(self._schema)], self._schema
        )

    def _define_surplus(self) -> None:
        """Create the view `surplus`: each distinct row that does not cancel, with the copies left on each side."""
        rows = (
            f"SELECT {self._fields}, greatest(lefts - rights, 0) AS lefts, greatest(rights - lefts, 0) AS rights "
            "FROM counted WHERE counted.lefts <> counted.rights"
        )
        if self._sources:  # rows also cancel if only their source values differ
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
        """Count the rows that cancel. Yield each copy of the others, with the index of its side."""
        findings.counts.equal += self._query_numbers("SELECT sum(lefts) FROM counted")[0]
        for batch in self._query_batches("FROM surplus"):
            rows = self._extract_rows(batch)
            findings.counts.equal -= int(batch["lefts"].to_numpy().sum())
            for index, side in enumerate(("lefts", "rights")):
                ends = np.cumsum(batch[side].to_numpy())
                for start in range(0, ends[-1], self._batch_rows):
                    positions = np.arange(start, min(start + self._batch_rows, ends[-1]))
                    yield index, rows.take(ends.searchsorted(positions, "right"))

    def _assign(self, findings: Findings) -> Iterator[tuple[int, pa.RecordBatch]]:
        """Pair the equal rows of groups that can be paired in several ways, and remove those groups from `counted`.

        Yields the unpaired rows, with the index of their side.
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
        query = f"SELECT counted.*, number FROM counted JOIN contested ON {joined} {self._order_by('number')}"
        for batch in _batch_by_group(self._query_batches(query)):
            self._workspace.monitor.check()
            positions = np.repeat(np.tile(np.arange(len(batch)), 2), np.concatenate([batch["lefts"], batch["rights"]]))
            is_right = np.arange(len(positions)) >= batch["lefts"].to_numpy().sum()
            rows, numbers = self._extract_rows(batch).take(positions), batch["number"].to_numpy()
            partners = assign_partners(self._plan, rows, numbers[positions] - numbers[0], is_right, self._batch_rows)
            paired = np.flatnonzero(~is_right & (partners != UNPAIRED))
            findings.add_pairs(rows.take(paired), rows.take(partners[paired]), np.ones(len(paired), np.bool_))
            for index, on_side in enumerate((~is_right, is_right)):
                unpaired = on_side & (partners == UNPAIRED)
                if unpaired.any():
                    yield index, rows.filter(unpaired)
        self._sql.execute(f"DELETE FROM counted USING contested WHERE {joined}")

    def _pair(self, findings: Findings, unequal: Iterator[tuple[int, pa.RecordBatch]]) -> None:
        """Pair the remaining rows of each key in sorted order."""
        buffer = SpillBuffer(self._workspace)
        for index, rows in unequal:
            buffer.add(_add_side_column(rows, index).append_column("text", self._plan.sort_texts(rows)))
        if not buffer.bytes:
            return
        with self._register_incoming(buffer.read(), side=pa.int8(), text=pa.string()):
            self._sql.execute(
                f"CREATE TEMP TABLE ranked AS SELECT {self._fields}, side, "
                f"row_number() OVER (PARTITION BY {self._keys}, side {self._order_by('text')}) AS place FROM incoming"
            )
        buffer.discard()
        partners = " AND ".join(
            f"l.{name} IS NOT DISTINCT FROM r.{name}" for name in [*self._plan.identity_fields, "place"]
        )
        for batch in self._query_batches(
            "SELECT l.*, r.* FROM (FROM ranked WHERE side = 0) AS l "
            f"FULL JOIN (FROM ranked WHERE side = 1) AS r ON {partners}"
        ):
            half = batch.num_columns // 2
            left, right = self._extract_rows(batch), self._extract_rows(batch, half)
            has_left, has_right = arrays.present(batch.column(half - 1)), arrays.present(batch.column(2 * half - 1))
            findings.add_pairs(left, right, has_left & has_right)
            findings.add_only("left", left.filter(~has_right))
            findings.add_only("right", right.filter(~has_left))


def _batch_by_group(batches: Batches) -> Batches:
    """Cut rows that are sorted by `number` into small batches, without splitting a group."""
    held: list[pa.RecordBatch] = []
    for batch in batches:
        rows = pa.concat_batches([*held, batch])
        starts = np.flatnonzero(np.diff(rows["number"].to_numpy(), prepend=0))
        sizes = rows["lefts"].to_numpy() + rows["rights"].to_numpy()
        chunks = (np.cumsum(sizes) - sizes)[starts] // _ASSIGNED_ROWS
        cuts = starts[np.diff(chunks, prepend=-1) != 0].tolist()
        yield from (rows[start:end] for start, end in pairwise(cuts))
        held = [rows[cuts[-1] :]]
    yield from held


def _add_side_column(rows: pa.RecordBatch, index: int) -> pa.RecordBatch:
    rows = rows.drop_columns(HASH) if HASH in rows.schema.names else rows
    return rows.append_column("side", pa.array(np.full(rows.num_rows, index, np.int8)))
