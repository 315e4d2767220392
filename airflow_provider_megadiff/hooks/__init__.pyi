from .dynamodb import DynamoDBScanHook as DynamoDBScanHook
from .file import FileHook as FileHook
from .keyring import KeyringHook as KeyringHook
from .resolver import resolve as resolve
from .sql import JdbcReadHook as JdbcReadHook, SqlReadHook as SqlReadHook
