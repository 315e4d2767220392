"""An Iceberg table behind a REST catalog, which is what Airflow's connection means by default."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pytest

from airflow_provider_megadiff import JobError
from airflow_provider_megadiff.hooks import resolve
from tests.support.lakes import iceberg_catalog
from tests.support.reading import ids, read_texts

SOURCE = {"type": "iceberg", "conn_id": "rest", "table": "shop.orders"}


@pytest.fixture
def connect(needs_server, tmp_path, monkeypatch):
    """Serve one table to the client whose secret is right. Gives a function that sets the connection's secret."""
    rows = pa.table({"id": [1]})
    table = iceberg_catalog(tmp_path).create_table("shop.orders", rows.schema)
    table.append(rows)

    class Catalog(BaseHTTPRequestHandler):
        def answer(self, status, content):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def do_POST(self):
            login = self.rfile.read(int(self.headers["Content-Length"])).decode()
            if "client_secret=right-secret" in login:
                self.answer(200, {"access_token": "granted", "token_type": "bearer"})
            else:
                self.answer(401, {"error": "invalid_client", "error_description": login})

        def do_GET(self):
            assert self.headers["Authorization"] == "Bearer granted"
            metadata = json.loads(table.metadata.model_dump_json())
            loaded = {"metadata-location": table.metadata_location, "metadata": metadata}
            self.answer(200, {"defaults": {}, "overrides": {}} if "/config" in self.path else loaded)

    def set_secret(secret):
        host = f"http://127.0.0.1:{server.server_port}/"
        connection = {"conn_type": "iceberg", "host": host, "login": "client", "password": secret}
        monkeypatch.setenv("AIRFLOW_CONN_REST", json.dumps(connection))

    with HTTPServer(("127.0.0.1", 0), Catalog) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield set_secret
        server.shutdown()


def test_the_login_and_password_are_the_client_credentials(connect):
    connect("right-secret")
    assert ids(read_texts(SOURCE, resolve)) == [1]


def test_a_refused_secret_is_not_shown(connect, caplog):
    connect("wrong-secret")
    with pytest.raises(JobError, match="the catalog denies access") as raised:
        read_texts(SOURCE, resolve)
    assert "wrong-secret" not in str(raised.value) + caplog.text
