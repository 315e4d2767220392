from contextlib import contextmanager

import pytest

from airflow_provider_megadiff.runtime.connections import borrow, reuse_connections


class Server:
    def __init__(self):
        self.logins, self.open, self.resets = 0, set(), []

    @contextmanager
    def connect(self):
        self.logins += 1
        number = self.logins
        self.open.add(number)
        try:
            yield number
        finally:
            self.open.remove(number)

    def borrow(self, key="db"):
        return borrow(key, self.connect, self.resets.append)

    def use(self, key="db"):
        with self.borrow(key) as connection:
            return connection


def test_a_connection_is_reset_and_reused_only_inside_the_block():
    server = Server()
    with reuse_connections(4):
        assert [server.use(), server.use(), server.use("other")] == server.resets == [1, 1, 2]
    assert ([server.use(), server.use()], server.open) == ([3, 4], set())


def test_idle_connections_make_room_for_new_ones():
    server = Server()
    with reuse_connections(2):
        for key in "abcd":
            server.use(key)
        assert server.open == {3, 4}


def test_after_a_failure_no_connection_to_that_server_is_trusted():
    server = Server()
    with reuse_connections(4):
        with server.borrow(), server.borrow():
            server.use("other")
        with pytest.raises(OSError, match="lost"), server.borrow():
            raise OSError("lost")
        assert server.open == {3}
        assert server.use() == 4
