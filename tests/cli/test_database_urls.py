"""A database's URL where one table is expected."""

import pytest

from tests.support.cli import run_command


@pytest.mark.parametrize("scheme", ["postgresql", "mysql+pymysql", "jdbc:mariadb"])
def test_the_message_asks_for_a_table_and_shows_no_password(scheme):
    done = run_command("show", f"{scheme}://ann:hunter2@127.0.0.1/shop")
    assert done.returncode == 2
    assert "names a database, and not a table" in done.stderr
    assert "hunter2" not in done.stderr
