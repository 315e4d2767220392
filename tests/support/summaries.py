"""Compare the summaries of two runs."""


def without_times(summary, *others):
    """Return a summary as a dict, without the times of its run and any other fields that are named."""
    return summary.model_dump(exclude={"started_at", "finished_at", *others})
