"""A keyring in an Airflow connection."""

import base64

from airflow.sdk import BaseHook
from airflow.sdk.log import mask_secret

from airflow_provider_megadiff.crypto.keyring import Keyring, parse_keyring
from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks.connections import find_connection
from airflow_provider_megadiff.spec.access import KeyringAccess


class KeyringHook(BaseHook):
    """Reads a keyring from a connection, whose password is the text of a key file.

    Airflow masks the password in logs, and this hook also masks each key in it.
    """

    conn_name_attr = "conn_id"
    default_conn_name = "megadiff_keyring_default"
    conn_type = "megadiff_keyring"
    hook_name = "megadiff keyring"

    def __init__(self, conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.conn_id = conn_id

    def access(self) -> KeyringAccess:
        """Return the keyring's text, and mask its keys in logs."""
        # Any text is a valid ENC(...) password, so only the type shows that a connection is a keyring.
        content = find_connection(self.conn_id, self.conn_type).password
        if not content:
            raise JobError(
                f"The connection {self.conn_id!r} holds no keyring. Set its password to the key file's text."
            )
        keyring = self._parse(content)
        for key in (*keyring.keys.values(), *keyring.keystore.values()):
            mask_secret([base64.b64encode(key).decode(), key.hex(), key.hex().upper()])
        mask_secret([content, *keyring.passwords])
        return KeyringAccess(content)

    def get_conn(self) -> Keyring:
        """Return the parsed keyring."""
        return self._parse(self.access().content)

    def test_connection(self) -> tuple[bool, str]:
        """Check that the keyring can be parsed, for the Test button of the connection form."""
        try:
            keyring = self.get_conn()
        except JobError as error:
            return False, str(error)
        return True, f"Keys found: {len(keyring.keys) + len(keyring.keystore) + len(keyring.passwords)}."

    def _parse(self, content: str) -> Keyring:
        return parse_keyring(content, f"connection {self.conn_id!r}")
