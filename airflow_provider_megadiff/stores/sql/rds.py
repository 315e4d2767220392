"""Logins to Amazon RDS with an IAM token in place of a password."""

from dataclasses import dataclass

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.runtime.retries import RetryableError
from airflow_provider_megadiff.spec.access import AwsAccess


@dataclass(frozen=True)
class RdsToken:
    """Signs a login token for Amazon RDS. One lasts 15 minutes, and making it calls no service."""

    aws: AwsAccess
    host: str
    port: int
    user: str
    region: str | None = None

    @classmethod
    def of(cls, aws: AwsAccess, parameters: dict[str, str], default_port: int, region: str | None = None) -> "RdsToken":
        """Build the signer for the host and user in a login's parameters."""
        host, user = parameters.get("host", ""), parameters.get("user")
        if not host or "," in host or not user:
            raise JobError("An IAM login to a database needs a user and exactly one host.")
        return cls(aws, host, int(parameters.get("port") or default_port), user, region)

    def __call__(self) -> str:
        from botocore.exceptions import BotoCoreError, ClientError

        from airflow_provider_megadiff.runtime.aws_errors import find_aws_error

        try:
            client = self.aws.client("rds", region_name=self.region)
            return str(client.generate_db_auth_token(self.host, self.port, self.user))
        except (BotoCoreError, ClientError, AttributeError) as error:  # the last is botocore's "no credentials" here
            found = find_aws_error(error)
            cause = f"No IAM token for {self.host} ({found.code if found else 'no credentials'})."
            if found and found.is_transient:
                raise RetryableError(cause) from None
            raise JobError(f"{cause} Check the AWS credentials and region.") from None
