"""Servers on loopback that misbehave on request."""

import json
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def _serving(server):
    server.daemon_threads = True
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        relayed, relay = 0, self.server
        with socket.create_connection(("127.0.0.1", relay.target)) as behind, suppress(OSError):
            for end in (self.request, behind):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for ready in select.select([self.request, behind], [], [])[0]:
                    if not (data := ready.recv(2**16)):
                        return
                    relayed += len(data) if ready is behind else 0
                    if relayed > relay.after and relay.drops < relay.times:
                        relay.drops += 1
                        relay.on_drop()
                        return
                    (self.request if ready is behind else behind).sendall(data)


@contextmanager
def dropping_relay(port, after, times=1, on_drop=lambda: None):
    """Relays to a port, and `times` times drops a connection after so many bytes of reply. Has `port`, `drops`."""
    relay = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay)
    vars(relay).update(target=port, after=after, times=times, on_drop=on_drop, drops=0, port=relay.server_address[1])
    with _serving(relay):
        yield relay


class _Script(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["X-Amz-Target"].endswith("DescribeTable"):
            reply = self.server.description
        else:
            self.server.requests.append(request)
            self.server.tokens.append(self.headers["X-Amz-Security-Token"])
            reply = self.server.answer(request)
        status, content, headers = reply if isinstance(reply, tuple) else (200, reply, {})
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = "Content-Length" in headers

    def log_message(self, *_):
        pass


def refusal(code, status=400, message="no"):
    return status, {"__type": f"com.amazonaws.dynamodb.v20120810#{code}", "message": message}, {}


@contextmanager
def scripted_dynamodb(answer, description=None):
    """Answers each read with `answer(request)`: a page, or a status, a body and headers. Has `source`, `requests`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Script)
    endpoint = f"http://127.0.0.1:{server.server_port}"
    source = {"type": "dynamodb", "table": "orders", "region": "us-east-1", "endpoint_url": endpoint, "segments": 1}
    vars(server).update(answer=answer, description=description or {"Table": {}}, source=source, requests=[], tokens=[])
    with _serving(server):
        yield server
