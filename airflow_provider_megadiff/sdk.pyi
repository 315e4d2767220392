from .errors import DataError as DataError, JobError as JobError, TransientError as TransientError
from .monitor import Monitor as Monitor
from .runtime.splits import Split as Split
from .spec.access import ConnectionAccess as ConnectionAccess, Resolver as Resolver, get_connection as get_connection
from .spec.base import Location as Location
from .spec.sinks import Sink as Sink
from .spec.source import Source as Source, Window as Window
from .spec.store import Capability as Capability, CatalogSpec as CatalogSpec, LineageName as LineageName
from .spec.summary import Origin as Origin
from .stores.arrow import from_arrow as from_arrow
from .stores.base import OpenSource as OpenSource, ScanRequest as ScanRequest
from .stores.catalog import (
    Catalog as Catalog,
    CatalogRequest as CatalogRequest,
    ForeignKey as ForeignKey,
    TableInfo as TableInfo,
)
from .stores.sink import (
    Draft as Draft,
    Overlap as Overlap,
    SinkWriter as SinkWriter,
    TaskWriter as TaskWriter,
    Transaction as Transaction,
)
from .values.schema import ColumnKind as ColumnKind, Schema as Schema
