"""The Spark engine, and the sources that only it can read."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from airflow_provider_megadiff.secrets import has_secret, has_secret_setting
from airflow_provider_megadiff.spec.access import Access
from airflow_provider_megadiff.spec.base import Spec, as_text
from airflow_provider_megadiff.spec.source import Source

MAX_PARTITIONS = 8_192


def holds_secret(engine: Mapping[str, Any]) -> bool:
    """Tell whether an engine's settings, as plain data, contain a credential."""
    conf = engine.get("conf")
    return _has_token(engine.get("master")) or (isinstance(conf, Mapping) and has_secret_setting(conf))


def _has_token(master: object) -> bool:
    return isinstance(master, str) and ";" in master and has_secret(master.partition(";")[2])


class SparkEngine(Spec):
    """Runs on Spark. With no setting, it uses this process's SparkSession, or else starts a local one."""

    type: Literal["spark"] = "spark"
    master: str | None = None
    """Such as local[4], spark://host:7077, yarn, or sc://host:15002 for Spark Connect."""
    conn_id: str | None = None
    """An Airflow connection that gives the master."""
    conf: dict[str, Annotated[str, BeforeValidator(as_text)]] = Field(default_factory=dict, repr=False)
    """Spark's own settings, for a session that megadiff starts."""
    partitions: int | None = Field(default=None, ge=1, le=MAX_PARTITIONS)
    """How many tasks share the rows after a shuffle. The default follows from the cores and the splits."""
    session: Any = Field(default=None, exclude=True, repr=False)
    """A SparkSession of yours, which megadiff neither stops nor reconfigures."""

    @model_validator(mode="after")
    def _check_one_cluster(self) -> Self:
        if sum(setting is not None for setting in (self.master, self.conn_id, self.session)) > 1:
            raise ValueError("give only one of 'master', 'conn_id' and 'session'.")
        if self.session is not None and not hasattr(self.session, "createDataFrame"):
            raise ValueError("'session' must be a SparkSession.")
        if self.session is not None and self.conf:
            raise ValueError("megadiff does not reconfigure your session. Remove 'conf'.")
        if _has_token(self.master):
            raise ValueError("'master' holds a token. Put it in a connection, and give its 'conn_id'.")
        return self


@dataclass(frozen=True)
class SparkAccess(Access):
    """How to reach a Spark cluster."""

    kind = "Spark"
    hook = "airflow_provider_megadiff.hooks.spark:SparkHook"
    master: str = field(repr=False)
    """A Spark Connect URL may hold a token."""
    conf: dict[str, str] = field(default_factory=dict, repr=False)


class SparkSource(Source):
    """Rows that Spark itself produces."""

    required_engine = "spark"

    needs_catalog: ClassVar[bool] = False
    """Whether a session that megadiff starts for this source needs Hive's catalogue."""

    @property
    def session(self) -> Any:
        """The SparkSession that the source belongs to, if it belongs to one."""
        return None

    @abstractmethod
    def to_frame(self, session: Any) -> Any:
        """Return the source's rows as a DataFrame of this SparkSession."""


class SparkSqlSource(SparkSource):
    """A query on Hive, or on any other catalogue that the session knows."""

    type: Literal["spark_sql"] = "spark_sql"
    query: str = Field(min_length=1)

    needs_catalog = True

    @property
    def label(self) -> str:
        return "the Spark SQL query"

    def to_frame(self, session: Any) -> Any:
        # As a subquery, a statement such as DROP TABLE is refused and not run.
        return session.sql(f"SELECT * FROM ({self.query.rstrip().rstrip(';')}\n)")


class SparkFrameSource(SparkSource):
    """A Spark DataFrame. The job runs in its session."""

    type: Literal["spark_frame"] = "spark_frame"
    frame: Any = Field(repr=False)

    @classmethod
    def from_object(cls, value: object) -> Self | None:
        return cls(frame=value) if hasattr(type(value), "sparkSession") else None

    @property
    def label(self) -> str:
        return "the Spark DataFrame"

    @property
    def session(self) -> Any:
        return self.frame.sparkSession

    def to_frame(self, session: Any) -> Any:
        return self.frame
