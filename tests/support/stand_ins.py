"""Stand-ins on loopback for the first replies of services that cannot run here."""

import socketserver
import struct
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.faults import _serving


class _RedshiftGreeting(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(2**16)
        messages = [(b"R", bytes(4)), (b"S", b"server_version\x008.0.2\0"), (b"S", b"client_encoding\0UNICODE\0")]
        for kind, body in [*messages, (b"K", bytes(8)), (b"Z", b"I")]:
            self.request.sendall(kind + struct.pack(">i", len(body) + 4) + body)
        self.request.recv(2**16)


@contextmanager
def redshift_greeting():
    """Accept a PostgreSQL login, and report the version that Redshift does. Give the URL."""
    with _serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), _RedshiftGreeting)) as server:
        yield f"postgresql://user@127.0.0.1:{server.server_address[1]}/dev?sslmode=disable&gssencmode=disable"


class _FixedReply(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(self.server.body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@contextmanager
def failing_endpoint(status, code=""):
    """Answer every GET and HEAD with this status and S3 error code. Give the URL."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _FixedReply)
    server.status, server.body = status, f"<Error><Code>{code}</Code><Message>no</Message></Error>".encode()
    with _serving(server):
        yield f"http://127.0.0.1:{server.server_port}"
