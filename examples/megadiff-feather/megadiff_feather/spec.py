"""The settings. Airflow imports this module when it parses a DAG, so it must not import Arrow or a driver."""

import os
from typing import Literal

from airflow_provider_megadiff.sdk import Capability, LineageName, Location, Resolver, Sink, Source


class FeatherSource(Source):
    """One Feather file, on a disk that every worker can read."""

    type: Literal["feather"] = "feather"
    path: Location

    opener = "megadiff_feather.source:open_source"
    capabilities = frozenset({Capability.NARROW_COLUMNS, Capability.COUNT})
    extensions = (".feather",)

    @property
    def label(self) -> str:
        return self.path

    @property
    def location(self) -> str:
        return self.path

    def lineage_name(self, resolve: Resolver) -> LineageName:
        return LineageName.of_path(self.path)


class FeatherSink(Sink):
    """One Feather file, which each job replaces."""

    type: Literal["feather"] = "feather"
    path: Location

    opener = "megadiff_feather.sink:FeatherTransaction"
    capabilities = frozenset({Capability.ATOMIC_COMMIT})

    def as_source(self) -> FeatherSource:
        return FeatherSource(path=self.path)

    @property
    def worker_paths(self) -> tuple[str, ...]:
        return (os.path.dirname(os.path.abspath(self.path)),)  # tasks stage their rows beside the file
