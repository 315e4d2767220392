"""The errors that megadiff raises. A message names the place, the cause and the cure, and shows no secret."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class MegadiffError(Exception):
    """The base of every error that megadiff raises on purpose."""


class JobError(MegadiffError):
    """The job is wrong. Running it again cannot help."""


class DataError(MegadiffError):
    """The data is malformed, or does not fit the job. Running it again cannot help."""


class ValidationFailedError(DataError):
    """The data is well formed, but fails a check that the job asks for."""


class TransientError(MegadiffError):
    """A temporary failure, such as a lost connection. The only kind that is worth a retry."""


class CancelledError(TransientError):
    """The run was stopped from outside."""


@contextmanager
def error_context(location: object) -> Iterator[None]:
    """Put a location in front of the message of any `JobError` that a block raises."""
    try:
        yield
    except JobError as error:
        raise JobError(f"{location}: {error}") from None


def suggest(name: str, known: Iterable[str]) -> str:
    """Suggest a replacement for an unknown name: the nearest known one, or else the first few."""
    names = list(known)
    folded = {candidate.casefold(): candidate for candidate in names}
    if "," in name and all(part.strip().casefold() in folded for part in name.split(",")):
        return "Those are several names. Repeat the option for each, or in a job write a list: [a, b]."
    if nearest := difflib.get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[nearest[0]]!r}?"
    if not names:
        return "There are none."
    return f"Choose from {', '.join(map(repr, names[:20]))}{', ...' if len(names) > 20 else '.'}"


def install_advice(extra: str) -> str:
    """Say how to install an extra. The package is not on PyPI, where its bare name could fetch someone else's code."""
    return f"Install 'airflow-provider-megadiff[{extra}] @ URL', with the URL of megadiff's git repository or wheel."


def missing_extra(extra: str, purpose: str) -> JobError:
    """Build the error for an optional dependency that is not installed."""
    return JobError(f"{purpose} needs the {extra!r} extra. {install_advice(extra)}")
