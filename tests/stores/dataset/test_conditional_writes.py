"""Committing to stores whose conditional writes are odd or missing."""

import threading
from contextlib import contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from airflow_provider_megadiff.errors import JobError, TransientError
from airflow_provider_megadiff.stores.dataset.folder import Folder
from tests.support.datasets import write_parts

pytestmark = pytest.mark.xdist_group("datasets")

CODES = {412: "PreconditionFailed", 501: "NotImplemented"}


@contextmanager
def behind_proxy(place, refusal):
    """The same place, through a server that answers a PUT with the status that `refusal` gives for its headers."""

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.command == "PUT" and (status := refusal(self.headers)):
                content = f"<Error><Code>{CODES[status]}</Code></Error>".encode()
                headers = [("Content-Length", str(len(content)))]
            else:
                store = HTTPConnection(urlsplit(place.endpoint).netloc)
                store.request(self.command, self.path, body, dict(self.headers))
                answer = store.getresponse()
                status, headers, content = answer.status, answer.getheaders(), answer.read()
                store.close()
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay  # noqa: N815 - the names that the server calls

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield replace(place, endpoint=f"http://127.0.0.1:{server.server_port}")
        finally:
            server.shutdown()


def test_a_store_that_refuses_quoted_etags(s3):
    with behind_proxy(s3, lambda headers: 412 if '"' in headers.get("If-Match", "") else None) as ceph:
        ceph.write(1)
        with ceph.writer() as loser:
            draft = write_parts(loser, {"id": [3]})
            ceph.write(2)
            with pytest.raises(TransientError, match="Another job changed"):
                loser.commit(draft)
    assert (s3.ids(), len(s3.names())) == ([2], 2)


@pytest.mark.parametrize("status", CODES)
@pytest.mark.parametrize("existed", [False, True])
def test_a_store_without_conditional_writes_is_named_and_left_as_it_was(s3, status, existed):
    if existed:
        s3.write(1)
    before = s3.names()
    with (
        behind_proxy(
            s3, lambda headers: status if "If-Match" in headers or "If-None-Match" in headers else None
        ) as old,
        pytest.raises(JobError, match="does not support conditional writes"),
    ):
        old.write(2)
    assert s3.names() == before


def test_writers_that_race_without_an_atomic_swap_leave_a_whole_dataset(local, tmp_path, monkeypatch):
    def overtaken(self, expected, data):
        monkeypatch.undo()
        memory.write(3)
        self.put("_manifest.json", data)
        return True

    memory = replace(local, path=f"memory://{tmp_path}")
    memory.write(1)
    monkeypatch.setattr(Folder, "swap", overtaken)
    memory.write(2)
    assert memory.ids() == [2]
