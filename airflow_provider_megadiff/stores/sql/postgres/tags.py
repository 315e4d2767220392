"""Keep a column's tags in the last line of its comment, where they survive a dump, a restore and a rename."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from airflow_provider_megadiff.errors import DataError, JobError
from airflow_provider_megadiff.stores.sql.postgres.server import Transaction
from airflow_provider_megadiff.values.paths import Path
from airflow_provider_megadiff.values.schema import Column, Encryption
from airflow_provider_megadiff.values.stored_forms import dump_encryption, dump_paths, read_encryption, read_paths

FORMAT = 1

_LINE = re.compile(r"(?:\A|\n)megadiff: (\{.*)$", re.MULTILINE)
_STORED_LINES = """SELECT objoid, objsubid, substring(description FROM '(?n)^megadiff: [{].*$')
    FROM pg_catalog.pg_description
    WHERE classoid = 'pg_catalog.pg_class'::regclass AND objoid = ANY ($1::text::oid[]) AND objsubid > 0"""


@dataclass(frozen=True)
class ColumnTags:
    """What a table remembers about one of its columns.

    Attributes:
        protected: The paths of values that must not be shown.
        encrypted: The fields that hold ciphertext.
        is_document_field: A load made the column for a field of documents, which a later load's may all lack.
    """

    protected: tuple[Path, ...] = ()
    encrypted: tuple[Encryption, ...] = ()
    is_document_field: bool = False

    @classmethod
    def read(cls, comment: str | None, place: str) -> Self:
        """Read the tags in a comment. `place` names the column in messages."""
        found = _LINE.search(comment or "")
        if found is None:
            return cls()
        try:
            content = json.loads(found[1])
            if content["format"] > FORMAT:
                raise DataError(f"{place} has tags of a newer format. Upgrade airflow-provider-megadiff.")
            encrypted = tuple(map(read_encryption, content.get("encrypted", ())))
            return cls(read_paths(content.get("protected", ())), encrypted, content.get("document_field") is True)
        except (ValueError, LookupError, TypeError, RecursionError, JobError):
            raise DataError(
                f"{place} has a damaged line in its comment, which starts with 'megadiff:' and may say that the "
                "column is protected. Restore that line, or remove it."
            ) from None

    def write(self, comment: str | None) -> str:
        """Return a comment with these tags in place of any that it has. The rest of it stays."""
        content = {
            "protected": dump_paths(self.protected),
            "encrypted": list(map(dump_encryption, self.encrypted)),
            "document_field": self.is_document_field,
        }
        given = {name: value for name, value in content.items() if value}
        line = f"megadiff: {json.dumps({'format': FORMAT} | given)}" if given else ""
        return "\n".join(filter(None, [_LINE.sub("", comment or ""), line]))

    def apply(self, column: Column) -> Column:
        """Tag a column as it is read from the table."""
        return replace(column, protected=self.protected, encrypted=self.encrypted)


def find_tags(transaction: Transaction, origins: Sequence[tuple[int, int]], label: str) -> list[ColumnTags]:
    """Find the tags of a result's columns, given the numbers of the table and the column that each is taken from."""
    tables = ",".join({str(table) for table, _ in origins})
    lines = {(table, number): line for table, number, line in transaction.execute(_STORED_LINES, f"{{{tables}}}")}
    return [ColumnTags.read(lines.get(own), f"{label}, column {place},") for place, own in enumerate(origins, 1)]
