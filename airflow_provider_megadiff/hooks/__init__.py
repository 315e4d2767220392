"""Airflow hooks, which turn connections into access to stores. Each is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

from airflow_provider_megadiff.hooks.resolver import resolve

if TYPE_CHECKING:
    from airflow_provider_megadiff.hooks.dynamodb import DynamoDBScanHook
    from airflow_provider_megadiff.hooks.file import FileHook
    from airflow_provider_megadiff.hooks.keyring import KeyringHook
    from airflow_provider_megadiff.hooks.sql import JdbcReadHook, SqlReadHook

__all__ = ["DynamoDBScanHook", "FileHook", "JdbcReadHook", "KeyringHook", "SqlReadHook", "resolve"]

_MODULES = {
    "DynamoDBScanHook": "dynamodb",
    "FileHook": "file",
    "JdbcReadHook": "sql",
    "KeyringHook": "keyring",
    "SqlReadHook": "sql",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
