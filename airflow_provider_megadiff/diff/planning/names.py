"""Which column of one side is which of the other, and which one a user means."""

from collections import defaultdict
from collections.abc import Iterable

from airflow_provider_megadiff.diff.planning.side import Contents
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.spec.limits import MAX_DEPTH
from airflow_provider_megadiff.spec.summary import Side
from airflow_provider_megadiff.values.paths import Path, format_path
from airflow_provider_megadiff.values.schema import Column, find_name, path_among


class Names:
    """Columns pair by exact name, and then ignoring case where that is unambiguous. A pair has its left name."""

    def __init__(self, left: Contents, right: Contents) -> None:
        self._complete = not (left.is_unread or right.is_unread)
        self.pairs: dict[str, dict[Side, Column]] = {column.name: {"left": column} for column in left.schema.columns}
        left_names, right_names = set(left.schema.names), set(right.schema.names)
        lefts, rights = _by_fold(left_names - right_names), _by_fold(right_names - left_names)
        self._aliases = {
            names[0]: lefts[folded][0] for folded, names in rights.items() if len(names) == len(lefts[folded]) == 1
        }
        for column in right.schema.columns:
            self.pairs.setdefault(self._aliases.get(column.name, column.name), {})["right"] = column

    def find(self, name: str) -> str:
        """The pair that either side's name stands for. An unknown name comes back as it is."""
        return self._aliases.get(name) or (name if name in self.pairs else find_name(name, self.pairs) or name)

    def column(self, side: Side, name: str) -> Column | None:
        return self.pairs.get(name, {}).get(side)

    def locate(self, text: str) -> Path:
        """A user's path, which starts at the name of a pair if it can."""
        try:
            path = path_among(text, list(self.pairs))
        except JobError:
            if self._complete:
                raise
            path = (text,)  # the documents may yet turn out to have a field of that name
        if len(path) > MAX_DEPTH + 1:
            raise JobError(f"The path {text[:40]!r}... leads deeper than the limit of {MAX_DEPTH} levels.")
        if any("\ud800" <= character <= "\udfff" for character in format_path(path)):
            raise JobError(f"The path {text!r} is not Unicode. Mend it, or reach such a name with *.")
        first, *inner = path
        return (self.find(first) if isinstance(first, str) else first, *inner)


def _by_fold(names: Iterable[str]) -> dict[str, list[str]]:
    folded = defaultdict(list)
    for name in names:
        folded[name.casefold()].append(name)
    return folded
