"""What a store offers so that two tables can be compared without sending the rows that are the same in both."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from airflow_provider_megadiff.runtime.splits import Split
from airflow_provider_megadiff.values.arrays import Flags


@dataclass(frozen=True)
class DigestRequest:
    """How one side's rows are digested. The sides' requests differ only in the names, which are the store's own.

    Attributes:
        columns: The columns that a row's digest covers, in order. They include the key.
        bucket_columns: The columns whose values choose a row's bucket.
        buckets: The number of buckets, which is a power of two.
        salt: Random bytes that go into every digest, so that no row can be made to collide with another.
    """

    columns: tuple[str, ...]
    bucket_columns: tuple[str, ...]
    buckets: int
    salt: bytes = field(repr=False)


class Digester(Protocol):
    """Digests a source's rows where they are stored. Everything that it counts, sums or reads is of one snapshot.

    It covers exactly the rows in the source's window.
    """

    @property
    def obstacle(self) -> str | None:
        """Why this source cannot be digested after all, as a phrase that follows its name. None if it can."""

    @property
    def max_buckets(self) -> int:
        """The most buckets that the store can sum in a moderate amount of memory. It is a power of two."""

    def describe_form(self, column: str) -> Hashable:
        """Describe how a column enters a digest. Where two forms are equal, equal digests must mean equal values."""

    def can_choose_bucket(self, column: str) -> bool:
        """Tell whether the values of a column that a comparison calls equal always choose the same bucket."""

    def count(self) -> int:
        """Count the rows."""

    def sum_buckets(self, request: DigestRequest, chosen: Flags | None = None) -> Split:
        """Build a split that gives one row for each bucket that has any rows, or for each such bucket in `chosen`.

        Its columns are integers: the bucket's number, its count of rows, and the sum of its rows' digests in two
        halves of 64 bits. A digest is cryptographic, and tells every value and null from every other.
        """

    def read_buckets(self, request: DigestRequest, chosen: Flags) -> Sequence[Split]:
        """Build the splits that give the rows of the chosen buckets, as the source's own splits would."""
