"""The checks of a stream's steps that need all its rows. They run after the last row, before any result is used."""

from collections import Counter
from functools import partial
from itertools import islice

import pyarrow.compute as pc

from airflow_provider_megadiff.engines.base import Rows
from airflow_provider_megadiff.errors import ValidationFailedError
from airflow_provider_megadiff.jobs.session import Run
from airflow_provider_megadiff.pipeline.base import ROWS_READ, ROWS_REJECTED, StepCounts
from airflow_provider_megadiff.pipeline.channels import read_channel, stage_channel
from airflow_provider_megadiff.pipeline.plan import label_errors
from airflow_provider_megadiff.pipeline.rejects import quote_value
from airflow_provider_megadiff.pipeline.stream import RowStream, StreamCounts
from airflow_provider_megadiff.pipeline.unique import KEY, ROW, UniqueKey, find_duplicates
from airflow_provider_megadiff.runtime.splits import Split


def check_run(run: Run, stream: RowStream, counts: StreamCounts, staged: Rows) -> ValidationFailedError | None:
    """Run the final check of every stage.

    Args:
        run: The running job.
        stream: The stream that was read.
        counts: What the pass over all its splits counted.
        staged: The output of that pass. It is read only if a key must be unique.

    Returns:
        The first validation that failed. Any other error is raised, even if a later step has it.
    """
    failure = None
    for index, stage in enumerate(stream.stages):
        own: StepCounts = Counter(counts.by_stage.get(index))
        own[ROWS_READ], own[ROWS_REJECTED] = counts.read, counts.rejected
        try:
            with label_errors(stage.label):
                stage.step.check(own)
                if stage.step.unique_key and not failure:
                    _check_unique(run, stage.step.unique_key, stage_channel(index), staged, hidden=stream.protects)
        except ValidationFailedError as error:
            failure = failure or error
    return failure


def _check_unique(run: Run, unique: UniqueKey, channel: str, staged: Rows, *, hidden: bool) -> None:
    run.monitor.begin("Checking keys")
    _, found = run.engine.shuffle([(staged, partial(read_channel, channel))], [KEY], find_duplicates)
    keys = [key for _, key in found if key is not None]
    if not keys:
        return
    first, second, *_ = (location for own in staged.run(partial(_locate_key, channel, min(keys))) for location in own)
    repeats = sum(count for count, _ in found)
    raise ValidationFailedError(
        f"the key ({', '.join(field.name for field in unique.fields)}) must be unique, but {repeats:,} "
        f"{'row repeats' if repeats == 1 else 'rows repeat'} an earlier one. "
        f"{'One key' if hidden else f'The key ({quote_value(min(keys))})'} is at {first} and at {second}."
    )


def _locate_key(channel: str, key: str, split: Split) -> list[str]:
    """Return the locations of the first two rows with this key."""
    matches = (batch[ROW].filter(pc.equal(batch[KEY], key))[:2] for batch in read_channel(channel, split))
    return [split.location(row) for row in islice((row for rows in matches for row in rows.to_pylist()), 2)]
