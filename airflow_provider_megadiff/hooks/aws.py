"""What an `aws` connection stands for, in DynamoDB, S3 and RDS alike."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.hooks.connections import find_connection
from airflow_provider_megadiff.spec.access import AwsAccess

if TYPE_CHECKING:
    from airflow.providers.amazon.aws.utils.connection_wrapper import AwsConnectionWrapper


@dataclass(frozen=True)
class AwsLogin:
    """Logs in as the amazon provider does, assumed roles included, also where no connection can be looked up."""

    settings: "AwsConnectionWrapper" = field(repr=False)

    @classmethod
    def of(cls, conn_id: str) -> Self:
        from airflow.providers.amazon.aws.utils.connection_wrapper import AwsConnectionWrapper

        connection = find_connection(conn_id, "aws")
        try:
            settings = AwsConnectionWrapper(conn=connection)
        except (TypeError, NotImplementedError) as error:
            raise JobError(f"The extra of the connection {conn_id!r} is refused: {error}") from None
        if (connection.login or connection.password) and not settings.aws_access_key_id:
            raise JobError(
                f"The connection {conn_id!r} has half of an access key. Give both its login and its password, or "
                "neither to use the machine's credentials."
            )
        return cls(settings)

    def session(self, region_name: str | None = None) -> Any:
        from airflow.providers.amazon.aws.hooks.base_aws import SessionFactory

        return SessionFactory(self.settings, region_name, self.settings.botocore_config).create_session()

    def client(
        self, service: str, region_name: str | None = None, endpoint_url: str | None = None, config: Any = None
    ) -> Any:
        own = self.settings.botocore_config
        return self.session(region_name).client(
            service,
            endpoint_url=endpoint_url or self.settings.get_service_endpoint_url(service),
            config=own.merge(config) if own and config else own or config,
            verify=self.settings.verify,
        )


def aws_access(conn_id: str) -> AwsAccess:
    return AwsAccess(AwsLogin.of(conn_id).client)
