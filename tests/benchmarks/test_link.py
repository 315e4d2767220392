"""The slow link relays and counts bytes, and the results print them."""

import socket

from benchmarks import results
from benchmarks.harness import Measurement
from benchmarks.link import open_link
from benchmarks.postgres import slow_link


def test_the_link_counts_the_bytes_of_both_directions():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        open_link(listener.getsockname()[1], 1e9) as link,
        socket.create_connection(("127.0.0.1", link.port)) as client,
    ):
        client.sendall(b"ask")
        with listener.accept()[0] as server:
            assert server.recv(3, socket.MSG_WAITALL) == b"ask"
            server.sendall(b"x" * 10_000)
        assert client.recv(20_000, socket.MSG_WAITALL) == b"x" * 10_000
        assert link.count_bytes() == 10_003


def test_results_print_the_bytes_and_their_target():
    ours = Measurement("megadiff", 1, 10**9, [1], link_bytes=2 * 10**6)
    peer = Measurement("rows", 5, 10**9, [5], link_bytes=20 * 10**6, bytes_target=15)
    printed = results.tables({"speed": {"digest": results.entry(slow_link, 1, [ours, peer])}})
    assert all(text in printed for text in ("2.0 MB", "20.0 MB", "10.00x", "15x: **missed**"))
