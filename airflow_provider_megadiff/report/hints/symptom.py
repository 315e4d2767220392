"""A possible cause of a change."""

from decimal import ROUND_CEILING, Context, Decimal
from typing import NamedTuple, Self

Setting = tuple[str, bool | str | Decimal]

AS_NUMBER: Setting = ("as", "number")
AS_TIME: Setting = ("as", "timestamp")


class Symptom(NamedTuple):
    text: str
    settings: tuple[Setting, ...] = ()
    """Those of a rule that accepts the change. Empty where no rule would."""
    by_chance: bool = False
    """Any two values may be related so. It means something only where many changes agree."""

    def after(self, reading: Setting) -> Self:
        """The same, for values that a rule must first read in another way."""
        return self._replace(settings=(reading, *self.settings)) if self.settings else self


def round_bound(gaps: list[Decimal]) -> Decimal:
    """The least bound of one digit that holds all the gaps."""
    return Context(prec=1, rounding=ROUND_CEILING).plus(max(gaps))
