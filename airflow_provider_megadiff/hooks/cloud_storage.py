"""Google and Azure connections as the storage options of gcsfs and adlfs.

The fields mean what they do in the `get_fs` of Airflow's own providers. The options are plain data, so that they can
travel to Spark's executors and neither provider has to be installed.
"""

import json
from typing import Any
from urllib.parse import urlsplit

from airflow.sdk import Connection
from airflow.sdk.log import mask_secret

from airflow_provider_megadiff.errors import JobError

AZURE_TYPES = ("wasb", "adls", "azure_data_lake", "azure")

_GCS_OPTIONS = {
    "project": "project",
    "gcs.access": "access",
    "gcs.consistency": "consistency",
    "gcs.requester-pays": "requester_pays",
    "gcs.session-kwargs": "session_kwargs",
    "gcs.endpoint": "endpoint_url",
    "gcs.default-bucket-location": "default_location",
}
_GCS_UNSUPPORTED = ("impersonation_chain", "key_secret_name", "credential_config_file", "idp_issuer_url")
_AZURE_OPTIONS = ("account_name", "account_key", "sas_token", "tenant_id", "anon", "account_host")
_AZURE_UNSUPPORTED = ("managed_identity_client_id", "workload_identity_tenant_id", "client_secret_auth_config")
_AZURE_SECRETS = ("connection_string", "account_key", "sas_token", "client_secret")
_AZURE_PUBLIC_HOSTS = (".blob.core.windows.net", ".dfs.core.windows.net")


def gcs_options(connection: Connection) -> dict[str, Any]:
    """Convert a `google_cloud_platform` connection to gcsfs options."""
    extra = _read_extra(connection, _GCS_UNSUPPORTED)
    options = {option: extra[field] for field, option in _GCS_OPTIONS.items() if field in extra}
    if str(extra.get("gcs.version-aware")).lower() == "true":
        options["version_aware"] = True
    if extra.get("is_anonymous"):
        return options | {"token": "anon"}
    if "keyfile_dict" not in extra:
        return options | {"token": extra.get("key_path", extra.get("token", "google_default"))}
    try:
        key = json.loads(extra["keyfile_dict"]) if isinstance(extra["keyfile_dict"], str) else extra["keyfile_dict"]
        key = key | {"private_key": key["private_key"].replace("\\n", "\n")}  # a form may escape the line breaks twice
    except (ValueError, KeyError, TypeError):
        raise JobError(
            f"The connection {connection.conn_id!r}: 'keyfile_dict' is not the JSON of a service account's key. "
            "Paste the whole key file."
        ) from None
    mask_secret(key["private_key"])
    return {"project": key.get("project_id"), **options, "token": key}


def azure_options(connection: Connection) -> dict[str, Any]:
    """Convert a connection to Azure Blob Storage or Data Lake Storage Gen2 to adlfs options."""
    extra = _read_extra(connection, _AZURE_UNSUPPORTED)
    if "connection_string" in extra:
        options = {"connection_string": extra["connection_string"]}
    else:
        options = _read_azure_login(connection, is_principal="tenant_id" in extra)
        options |= {name: extra[name] for name in _AZURE_OPTIONS if name in extra}
    for name in options.keys() & _AZURE_SECRETS:
        mask_secret(options[name])
    return options


def _read_azure_login(connection: Connection, *, is_principal: bool) -> dict[str, Any]:
    """Read the login and password as a service principal's if there is a tenant, or else as an account and its key."""
    address = connection.host or ""
    host = urlsplit(address).netloc or address
    account, dot, _ = host.partition(".")
    options = {
        "account_name": account or (None if is_principal else connection.login),
        "account_host": host if dot and not host.endswith(_AZURE_PUBLIC_HOSTS) else None,
        "client_id": connection.login if is_principal else None,
        "client_secret" if is_principal else "account_key": connection.password,
    }
    return {name: value for name, value in options.items() if value}


def _read_extra(connection: Connection, unsupported: tuple[str, ...]) -> dict[str, Any]:
    """Return the fields that are filled in, without the prefix that older forms gave their names."""
    prefix = f"extra__{connection.conn_type}__"
    # Prefixed names come first, so that a name without the prefix wins.
    fields = sorted(connection.extra_dejson.items(), key=lambda field: not field[0].startswith(prefix))
    extra = {name.removeprefix(prefix): value for name, value in fields if value not in (None, "")}
    for name in unsupported:
        if extra.get(name):  # if we ignored it, the job would run as someone else
            raise JobError(
                f"The connection {connection.conn_id!r} sets {name!r}, which file sources cannot use. Use a "
                "connection that holds a key, or one that uses the machine's default credentials."
            )
    return extra
