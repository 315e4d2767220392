"""What the spec of every source and sink tells the core about its store."""

import os
from collections.abc import Mapping
from enum import StrEnum
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, get_args
from urllib.parse import urlsplit

from pydantic import SecretStr

from airflow_provider_megadiff.spec.access import Resolver
from airflow_provider_megadiff.spec.base import Spec, is_url


class Capability(StrEnum):
    """Something that only some stores can do. A spec declares its own, and the core asks with `can`."""

    NARROW_COLUMNS = "narrow_columns"
    """The source reads only the columns that the scan request selects."""
    COUNT = "count"
    """The open source has `count`, wherever it can count its rows exactly without sending them."""
    FETCH_BY_KEY = "fetch_by_key"
    """The open source has `fetch`, which reads the rows with given keys again."""
    DIGEST = "digest"
    """The open source has a `digester` if the scan request asks for one, wherever its server can digest rows."""
    REPAIR = "repair"
    """The source is a table whose rows can be written by key, through the function that `repair_opener` names."""
    ATOMIC_COMMIT = "atomic_commit"
    """Readers of the sink see all of a job's rows or none of them."""


class CatalogSpec(NamedTuple):
    """Declares that a store can list its tables, with their keys and structure, so that it can be reconciled."""

    lister: str
    """The function that lists them, as "module:function". It takes the source, a resolver and a `CatalogRequest`."""
    table_settings: tuple[str, ...]
    """The settings by which a source chooses one table."""
    stand_in: Mapping[str, str] = MappingProxyType({})
    """What makes the settings of a whole side a valid source, if they are none by themselves."""
    scope_setting: str | None = None
    """The name of the setting that chooses a part of the store, such as "schema"."""


class LineageName(NamedTuple):
    """The name of a dataset in OpenLineage, such as `("postgres://db:5432", "shop.public.orders")`."""

    namespace: str
    name: str

    @classmethod
    def of_path(cls, path: str) -> "LineageName":
        """Name a file, folder or glob, without any login that its URL holds."""
        url = urlsplit(path)
        if not is_url(path) or url.scheme == "file":
            return cls("file", os.path.abspath(path.removeprefix("file://")))
        return cls(f"{url.scheme}://{url.netloc.rpartition('@')[2]}", url.path.strip("/") or "/")


class StoreSpec(Spec):
    """The base of sources and sinks. Generic code uses these members, and never tests for a concrete class."""

    type: str

    opener: ClassVar[str]
    """The function that opens the store, as "module:function". It is imported only when a job runs."""
    extra: ClassVar[str | None] = None
    """The extra of megadiff that installs the libraries which the opener's module imports."""
    capabilities: ClassVar[frozenset[Capability]] = frozenset()

    def can(self, capability: Capability) -> bool:
        """Tell whether the store has a capability."""
        return capability in self.capabilities

    @property
    def label(self) -> str:
        """What to call the store in messages and reports. It must hold no secret."""
        return f"the {self.type} store"

    @property
    def location(self) -> str | None:
        """The file, folder or glob that holds the rows, if any. A job may not write where it reads."""
        return None

    @property
    def worker_paths(self) -> tuple[str, ...]:
        """The paths and URLs that every worker of a cluster must be able to reach."""
        return (self.location,) if self.location else ()

    def lineage_name(self, resolve: Resolver) -> LineageName | None:
        """Name the store for OpenLineage, or return None if it has no stable name."""
        return None

    @classmethod
    def find_secrets(cls, settings: Mapping[str, Any]) -> list[str]:
        """Name the settings that hold a secret, which operators refuse. By default, those of type `SecretStr`.

        Args:
            settings: The settings as the user gave them. They are not checked yet, and may hold templates.
        """
        return [
            name
            for name, field in cls.model_fields.items()
            if SecretStr in (field.annotation, *get_args(field.annotation))
            and (settings.get(name) or settings.get(field.alias or name))
        ]
