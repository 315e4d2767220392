from contextlib import contextmanager

import pytest

from airflow_provider_megadiff.runtime.connections import borrow, reuse_connections, share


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


def test_blocks_that_overlap_share_a_resource_until_the_last_ends():
    server = Server()
    first, second = share("db", server.connect), share("db", server.connect)
    assert first.__enter__() == second.__enter__() == 1
    with share("other", server.connect) as other:
        assert (other, server.open) == (2, {1, 2})
    first.__exit__(None, None, None)
    assert server.open == {1}
    second.__exit__(None, None, None)
    assert server.open == set()
    with share("db", server.connect) as again:
        assert again == 3


def test_a_shared_resource_that_failed_to_open_is_tried_again():
    def refuse():
        raise OSError("refused")

    with pytest.raises(OSError, match="refused"), share("db", refuse):
        pass
    with share("db", Server().connect) as connection:
        assert connection == 1
