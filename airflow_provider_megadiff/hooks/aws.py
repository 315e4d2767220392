"""Reads an `aws` connection, for DynamoDB, S3 and RDS."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks.connections import find_connection
from airflow_provider_megadiff.spec.access import AwsAccess

if TYPE_CHECKING:
    from airflow.providers.amazon.aws.utils.connection_wrapper import AwsConnectionWrapper


@dataclass(frozen=True)
class AwsLogin:
    """Logs in as the amazon provider does, including assumed roles.

    It holds the connection's settings, so it also works on an executor that cannot look a connection up.
    """

    settings: "AwsConnectionWrapper" = field(repr=False)

    @classmethod
    def of(cls, conn_id: str) -> Self:
        """Read the connection, and refuse one that would silently fall back to the machine's credentials."""
        from airflow.providers.amazon.aws.utils.connection_wrapper import AwsConnectionWrapper

        connection = find_connection(conn_id, "aws")
        try:
            settings = AwsConnectionWrapper(conn=connection)
        except (TypeError, NotImplementedError) as error:
            raise JobError(f"The extra of the connection {conn_id!r} is not valid: {error}") from None
        if (connection.login or connection.password) and not settings.aws_access_key_id:
            raise JobError(
                f"The connection {conn_id!r} has half of an access key. Give both its login and its password, or "
                "neither to use the machine's credentials."
            )
        return cls(settings)

    def session(self, region_name: str | None = None) -> Any:
        """Create a boto3 session."""
        from airflow.providers.amazon.aws.hooks.base_aws import SessionFactory

        return SessionFactory(self.settings, region_name, self.settings.botocore_config).create_session()

    def client(
        self, service: str, region_name: str | None = None, endpoint_url: str | None = None, config: Any = None
    ) -> Any:
        """Create a boto3 client. The arguments override the connection's settings."""
        defaults = self.settings.botocore_config
        if defaults and config:
            config = defaults.merge(config)
        return self.session(region_name).client(
            service,
            endpoint_url=endpoint_url or self.settings.get_service_endpoint_url(service),
            config=config or defaults,
            verify=self.settings.verify,
        )


def aws_access(conn_id: str) -> AwsAccess:
    """Return the access that an `aws` connection gives."""
    return AwsAccess(AwsLogin.of(conn_id).client)
