"""Access to files through an Airflow connection: S3, or any other fsspec file system."""

from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook
from airflow.sdk.log import mask_secret

from airflow_provider_megadiff.errors import missing_extra
from airflow_provider_megadiff.hooks.aws import AwsLogin
from airflow_provider_megadiff.hooks.cloud_storage import AZURE_TYPES, azure_options, gcs_options
from airflow_provider_megadiff.hooks.connections import find_connection
from airflow_provider_megadiff.spec.access import FileAccess

if TYPE_CHECKING:
    from airflow_provider_megadiff.fs.paths import FilePath


class FileHook(BaseHook):
    """Opens files in S3, Google Cloud Storage or Azure, according to the connection's type.

    For any other type, the connection's extra holds fsspec's storage options.
    """

    def __init__(self, conn_id: str) -> None:
        super().__init__()
        self.conn_id = conn_id

    def access(self) -> FileAccess:
        """Return the connection as fsspec storage options."""
        connection = find_connection(self.conn_id)
        if connection.conn_type == "aws":
            return FileAccess(self._s3_options())
        if connection.conn_type == "google_cloud_platform":
            return FileAccess(gcs_options(connection))
        if connection.conn_type in AZURE_TYPES:
            return FileAccess(azure_options(connection))
        login = {
            "host": connection.host,
            "port": connection.port,
            "username": connection.login,
            "password": connection.password,
        }
        return FileAccess({name: value for name, value in login.items() if value} | connection.extra_dejson)

    def locate(self, path: str) -> "FilePath":
        """Return a path that can be opened, listed and removed with this connection."""
        from airflow_provider_megadiff.fs.paths import locate

        return locate(path, self.conn_id, lambda *_: self.access())

    def _s3_options(self) -> dict[str, Any]:
        login = AwsLogin.of(self.conn_id)
        settings = login.settings
        options: dict[str, Any] = {
            "endpoint_url": settings.get_service_endpoint_url("s3"),
            "profile": settings.profile_name,
            "client_kwargs": {"region_name": settings.region_name, "verify": settings.verify},
            "config_kwargs": dict(settings.extra_config.get("config_kwargs", {})),
        }
        if options["config_kwargs"].get("signature_version") == "unsigned":
            del options["config_kwargs"]["signature_version"]
            return options | {"anon": True}
        if settings.role_arn:
            try:
                from airflow_provider_megadiff.hooks.s3_role import RoleSession
            except ImportError:
                raise missing_extra("s3", f"Reaching S3 through {self.conn_id!r}") from None
            return options | {"profile": None, "session": RoleSession(login)}
        if not settings.aws_access_key_id:
            return options  # each machine finds, and renews, its own credentials
        secrets = {"secret": settings.aws_secret_access_key, "token": settings.aws_session_token}
        for value in filter(None, secrets.values()):
            mask_secret(value)
        return options | {"profile": None, "key": settings.aws_access_key_id} | secrets
