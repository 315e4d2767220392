"""Compare the summaries of two runs."""


def without_times(summary, *others):
    """Return a summary as a dict, without the times of its run and any other fields that are named.

    A PostgreSQL snapshot is a time too: it moves on with every write to the server.
    """
    moving = {side: {"snapshot"} for side, dialect in summary.dialects.items() if dialect.name == "postgres"}
    return summary.model_dump(exclude={"sources": moving} | dict.fromkeys(("started_at", "finished_at", *others), True))
