"""Hooks for real drivers that megadiff has no dialect for, as another provider would write them."""

import duckdb
import pymysql
from airflow.providers.common.sql.hooks.sql import DbApiHook


class DuckDbHook(DbApiHook):
    """A driver that gives Arrow."""

    conn_name_attr = "duck_conn_id"
    default_conn_name = conn_type = hook_name = "duck"

    def get_conn(self):
        return duckdb.connect(self.get_connection(self.get_conn_id()).host, read_only=True)


class RowsHook(DbApiHook):
    """A driver that gives Python objects, for a database that quotes names with backticks."""

    conn_name_attr = "rows_conn_id"
    default_conn_name = conn_type = hook_name = "rows"

    def get_conn(self):
        found = self.connection
        cursors = pymysql.cursors.DictCursor if found.extra_dejson.get("dicts") else pymysql.cursors.Cursor
        login = {"host": found.host, "port": found.port, "user": found.login, "password": found.password}
        setup = "SET sql_select_limit = 18446744073709551615"
        return pymysql.connect(**login, database=found.schema, cursorclass=cursors, init_command=setup)
