"""How a database's text becomes UTF-8. The server converts it by itself, unless its encoding is SQL_ASCII."""

from dataclasses import dataclass

from airflow_provider_megadiff.stores.sql.postgres.session import UTF8_HEX

UNCHECKED = "SQL_ASCII"
"""A database in this encoding keeps whatever bytes its clients send."""


@dataclass(frozen=True)
class Encoding:
    """The encoding of one database."""

    name: str
    stored_as: str | None = None
    """For SQL_ASCII: the real encoding of its bytes, if the connection's `client_encoding` names one besides UTF-8."""

    def convert(self, select: str) -> str:
        """Wrap SQL that gives text, so that the text arrives as UTF-8."""
        return f"convert_from({self._to_utf8_bytes(select)}, 'UTF8')" if self.stored_as else select

    @property
    def utf8_hex(self) -> str | None:
        """Return the SQL for a string's UTF-8 bytes in hex, or None if any key can be sent as it is."""
        if self.stored_as:
            return f"encode({self._to_utf8_bytes('{0}')}, 'hex')"
        return None if self.name in ("UTF8", UNCHECKED) else UTF8_HEX

    def _to_utf8_bytes(self, select: str) -> str:
        return f"convert(convert_to({select}, '{UNCHECKED}'), '{self.stored_as}', 'UTF8')"
