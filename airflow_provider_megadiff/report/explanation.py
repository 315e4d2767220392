"""Print what a saved comparison holds for one key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from airflow_provider_megadiff.diff.evidence import ValueChange
from airflow_provider_megadiff.report.lookalikes import reveal_lookalikes
from airflow_provider_megadiff.report.story import format_key
from airflow_provider_megadiff.report.visible import show_invisible
from airflow_provider_megadiff.spec.summary import Side

_MAX_PADDING = 30


class SavedRow(NamedTuple):
    """A differing row: its key as a JSON list, the canonical text of each column by side, and its changes."""

    key: str
    sides: dict[Side, dict[str, str]]
    changes: list[ValueChange]


@dataclass(frozen=True)
class Explanation:
    """The differing rows that have a key.

    Attributes:
        keys: The paths of the key.
        values: What was asked for.
        rows: What was found.
        is_exact: Whether their keys are spelled as was asked.
    """

    keys: Sequence[str]
    values: Sequence[str]
    rows: list[SavedRow]
    is_exact: bool

    def to_text(self) -> str:
        """Lay out the rows in full, with control characters disarmed."""
        return "\n".join(map(show_invisible, self._list_lines()))

    def _list_lines(self) -> Iterator[str]:
        asked = ", ".join(map("{} = {}".format, self.keys, self.values))
        if not self.rows:
            yield f"No differing row has {asked}: it is equal on both sides, or on neither."
        elif not self.is_exact:
            yield from (f"No differing row has exactly {asked}. This is spelled another way:", "")
        for number, row in enumerate(self.rows):
            if number:
                yield ""
            state = "changed" if len(row.sides) > 1 else f"on the {next(iter(row.sides))} only"
            yield f"{format_key(self.keys, row.key)}: {state}"
            yield from _align([(change.path, _format_change(change)) for change in row.changes])
            for side, cells in row.sides.items():
                yield f"{side.capitalize()} row"
                yield from _align(list(cells.items()))


def _format_change(change: ValueChange) -> str:
    return " -> ".join(text or "(missing)" for text in reveal_lookalikes(change.left, change.right))


def _align(entries: list[tuple[str, str]]) -> Iterator[str]:
    width = min(max((len(name) for name, _ in entries), default=0), _MAX_PADDING)
    return (f"  {name:<{width}}  {text}" for name, text in entries)
