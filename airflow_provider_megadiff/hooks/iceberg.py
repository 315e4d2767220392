"""Access to an Iceberg catalog through Airflow's `iceberg` connection."""

from airflow.sdk.log import mask_secret

from airflow_provider_megadiff.hooks.connections import find_connection
from airflow_provider_megadiff.secrets import has_secret_setting
from airflow_provider_megadiff.spec.lakes import IcebergAccess


class IcebergCatalogHook:
    """Reads the connection as Airflow's `IcebergHook` does, and also lets its extra name the catalog."""

    def __init__(self, conn_id: str) -> None:
        self.conn_id = conn_id

    def access(self) -> IcebergAccess:
        """Return the catalog's name and its pyiceberg properties."""
        connection = find_connection(self.conn_id, "iceberg")
        properties = {"type": "rest"} | connection.extra_dejson
        name = properties.pop("catalog_name", self.conn_id)
        if connection.host:
            properties["uri"] = connection.host.rstrip("/")
        if properties["type"] == "rest" and connection.login and connection.password:
            properties["credential"] = f"{connection.login}:{connection.password}"
        for setting, value in properties.items():
            if has_secret_setting({setting: value}):
                mask_secret(value)
        return IcebergAccess(name, properties)
