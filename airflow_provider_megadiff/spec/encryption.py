"""The steps that encrypt, decrypt and hash fields."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from airflow_provider_megadiff.spec.base import Names, as_text
from airflow_provider_megadiff.spec.keyring import KeyringRef
from airflow_provider_megadiff.spec.step import Step

Codec = Literal["aes_gcm", "aes_rotating", "enc_basic", "enc_strong"]
"""`aes_gcm` is megadiff's own. The others are for exchange with Gobblin and DIL, and are weak."""

_Fields = Annotated[Names, Field(min_length=1)]


class EncryptStep(Step):
    """Replace the values at these paths with ciphertext. Null stays null."""

    type: Literal["encrypt"] = "encrypt"
    fields: _Fields
    keyring: KeyringRef
    codec: Codec = "aes_gcm"
    optional: bool = False
    """A column, or a key inside documents, that no row has is no error."""
    clear: Names = ()
    """The fields that may be stored in clear, though they are protected or named like one of `fields`."""

    def input_paths(self) -> Sequence[str]:
        return self.fields

    def protected_paths(self) -> Sequence[str]:
        return self.fields


class DecryptStep(Step):
    """Restore encrypted values. Without `fields`, all that are tagged as encrypted."""

    type: Literal["decrypt"] = "decrypt"
    fields: _Fields | None = None
    keyring: KeyringRef
    codec: Codec | None = None
    """For fields that carry no tag, as in files that another tool wrote."""

    @model_validator(mode="after")
    def _codec_has_fields(self) -> Self:
        if self.codec and not self.fields:
            raise ValueError("'codec' is for fields that carry no tag. List them in 'fields'.")
        return self


class HashStep(Step):
    """Replace the values at these paths with keyed hashes. Equal values give equal hashes, and null stays null."""

    type: Literal["hash"] = "hash"
    fields: _Fields
    keyring: KeyringRef
    key: Annotated[str, BeforeValidator(as_text)] | None = None
    """The id of a key in the keyring. The default is its first, so adding a key changes no hash."""
    optional: bool = False
    """A column, or a key inside documents, that no row has is no error."""
    clear: Names = ()
    """The fields that may stay as they are, though they are named like one of `fields`."""

    def input_paths(self) -> Sequence[str]:
        return self.fields

    def protected_paths(self) -> Sequence[str]:
        return self.fields
