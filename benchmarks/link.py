"""A slow network link: a proxy on loopback that limits the rate of all its connections together, and counts bytes."""

import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_LOOPBACK = "127.0.0.1"
_BURST_SECONDS = 0.005
"""A sleep lasts a little too long. This much of the lost time is made up, so that the link reaches its rate."""


class _Direction:
    """One direction of the link."""

    def __init__(self, bits_per_second: float) -> None:
        self.bytes = 0
        self._seconds_per_byte = 8 / bits_per_second
        self._free_at = 0.0
        self._lock = threading.Lock()

    def relay(self, sender: socket.socket, receiver: socket.socket) -> None:
        """Pass on one connection's bytes until either end closes it."""
        with suppress(OSError):
            while data := sender.recv(2**16):
                self._wait_for_turn(len(data))
                receiver.sendall(data)
        with suppress(OSError):
            receiver.shutdown(socket.SHUT_RDWR)

    def _wait_for_turn(self, size: int) -> None:
        with self._lock:
            now = time.monotonic()
            self.bytes += size
            self._free_at = max(self._free_at, now - _BURST_SECONDS) + size * self._seconds_per_byte
            wait = self._free_at - now
        if wait > 0:
            time.sleep(wait)


class Link(socketserver.ThreadingTCPServer):
    """Relays connections to a port on loopback. It adds no latency."""

    daemon_threads = True

    def __init__(self, target_port: int, bits_per_second: float) -> None:
        super().__init__((_LOOPBACK, 0), socketserver.BaseRequestHandler)
        self.port = self.server_address[1]
        self._target_port = target_port
        self._up, self._down = _Direction(bits_per_second), _Direction(bits_per_second)

    def count_bytes(self) -> int:
        """Count the bytes that have crossed the link so far, in both directions."""
        return self._up.bytes + self._down.bytes

    def finish_request(self, request: object, client_address: object) -> None:
        """Relay one connection."""
        assert isinstance(request, socket.socket)
        with socket.create_connection((_LOOPBACK, self._target_port)) as server:
            for end in (request, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upload = threading.Thread(target=self._up.relay, args=(request, server), daemon=True)
            upload.start()
            self._down.relay(server, request)
            upload.join()


@contextmanager
def open_link(target_port: int, bits_per_second: float) -> Iterator[Link]:
    """Serve a link until the context ends."""
    with Link(target_port, bits_per_second) as link:
        threading.Thread(target=link.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield link
        finally:
            link.shutdown()
