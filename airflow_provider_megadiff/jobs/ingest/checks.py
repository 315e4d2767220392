"""The checks over a whole ingest run, which come between its last row and its commit."""

from collections import Counter
from functools import partial
from itertools import islice

import pyarrow.compute as pc

from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.errors import ValidationFailedError
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.pipeline.base import ROWS_READ, ROWS_REJECTED
from airflow_provider_megadiff.pipeline.fields import field_name
from airflow_provider_megadiff.pipeline.plan import named
from airflow_provider_megadiff.pipeline.rejects import quoted
from airflow_provider_megadiff.pipeline.run import Counts, Pipeline, only
from airflow_provider_megadiff.pipeline.unique import KEY, ROW, UniqueKey, repeats_in
from airflow_provider_megadiff.runtime.splits import Split


def check_run(run: Run, pipeline: Pipeline, counts: Counts, staged: Rows) -> ValidationFailedError | None:
    """The first validation that fails. Any other fault is raised, even in a later step.

    `staged` is read only if a key must be unique.
    """
    failure = None
    for index, stage in enumerate(pipeline.stages):
        tally = Counter({**counts.tallies.get(index, {}), ROWS_READ: counts.read, ROWS_REJECTED: counts.rejected})
        try:
            with named(stage.label):
                stage.converter.check(tally)
                if isinstance(stage.converter, UniqueKey) and not failure:
                    _check_unique(run, stage.converter, pipeline.protects, str(index), staged)
        except ValidationFailedError as error:
            failure = failure or error
    return failure


def _check_unique(run: Run, unique: UniqueKey, hidden: bool, channel: str, staged: Rows) -> None:
    run.monitor.begin("Checking keys")
    _, found = run.engine.shuffle([(staged, partial(only, channel))], [KEY], repeats_in)
    if keys := [key for _, key in found if key is not None]:
        places = [place for split in staged.run(partial(_places, channel, min(keys))) for place in split]
        repeats = sum(count for count, _ in found)
        raise ValidationFailedError(
            f"the key ({', '.join(map(field_name, unique.paths))}) must be unique, but {repeats:,} "
            f"{'row repeats' if repeats == 1 else 'rows repeat'} an earlier one. "
            f"{'One key' if hidden else f'The key ({quoted(min(keys))})'} is at {places[0]} and at {places[1]}."
        )


def _places(channel: str, key: str, split: Split) -> list[str]:
    """Of the first two rows with this key."""
    matches = (batch.column(ROW).filter(pc.equal(batch.column(KEY), key))[:2] for batch in only(channel, split))
    return [split.location(row) for row in islice((row for rows in matches for row in rows.to_pylist()), 2)]
