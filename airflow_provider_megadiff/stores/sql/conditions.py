"""Which rows a statement reads. Values never become SQL text: the database's own `Binder` takes them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum, auto
from typing import Protocol
from uuid import UUID

from airflow_provider_megadiff.values.schema import Column

Parameter = int | Decimal | date | str | UUID


class Family(Enum):
    """The kinds of column whose values the database compares as megadiff does."""

    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    DATE = auto()
    LOCAL = auto()
    INSTANT = auto()
    STRING = auto()
    UUID = auto()


NUMBERS = (Family.INTEGER, Family.DECIMAL, Family.FLOAT)
TIMES = (Family.DATE, Family.LOCAL, Family.INSTANT)


@dataclass(frozen=True)
class SqlColumn:
    """A column as conditions see it."""

    column: Column
    sql: str
    family: Family | None


class Binder(Protocol):
    """Keeps the values of one statement, and gives the SQL that stands for them."""

    def one(self, value: Parameter) -> str: ...

    def any_of(self, values: Sequence[Parameter]) -> str:
        """The test that follows a column, such as `IN (?, ?)`."""


@dataclass(frozen=True)
class Range:
    """From `low` up to but not including `high`. One of the ends may be open."""

    operand: SqlColumn
    low: Parameter | None
    high: Parameter | None
    nulls: bool = False

    def tests(self, binder: Binder) -> str:
        ends = ((">=", self.low), ("<", self.high))
        return " AND ".join(f"{self.operand.sql} {sign} {binder.one(end)}" for sign, end in ends if end is not None)


@dataclass(frozen=True, repr=False)
class InList:
    operand: SqlColumn
    values: Sequence[Parameter]
    nulls: bool = False

    def tests(self, binder: Binder) -> str:
        return f"{self.operand.sql} {binder.any_of(self.values)}" if self.values else "1 = 0"


Condition = Range | InList


def where(conditions: Iterable[Condition], binder: Binder, *more: str) -> str:
    tests = [
        f"({condition.tests(binder)}{f' OR {condition.operand.sql} IS NULL' if condition.nulls else ''})"
        for condition in conditions
    ]
    return f" WHERE {' AND '.join([*tests, *more])}" if tests or more else ""
