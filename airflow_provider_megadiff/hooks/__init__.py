"""Airflow hooks, which turn connections into access to stores. Each is imported on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

from airflow_provider_megadiff.hooks.resolver import resolve

if TYPE_CHECKING:
    from airflow_provider_megadiff.hooks.dynamodb import DynamoDBScanHook
    from airflow_provider_megadiff.hooks.file import FileHook
    from airflow_provider_megadiff.hooks.jdbc import JdbcReadHook
    from airflow_provider_megadiff.hooks.keyring import KeyringHook

__all__ = ["DynamoDBScanHook", "FileHook", "JdbcReadHook", "KeyringHook", "resolve"]

_MODULES = {"DynamoDBScanHook": "dynamodb", "FileHook": "file", "JdbcReadHook": "jdbc", "KeyringHook": "keyring"}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
