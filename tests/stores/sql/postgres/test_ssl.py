import pytest

from airflow_provider_megadiff.errors import JobError
from tests.support.certificates import self_signed
from tests.support.postgres import postgres_server
from tests.support.reading import read_texts


def test_rows_travel_over_verified_ssl(needs_server, tmp_path):
    files, root = self_signed(), tmp_path / "root.crt"
    with postgres_server(files, ssl="on") as url:
        query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        source = {"type": "postgres", "url": f"{url}?sslmode=verify-full&sslrootcert={root}", "query": query}
        root.write_bytes(files["server.crt"])
        assert read_texts(source) == [{"ssl": "true"}]
        root.write_bytes(self_signed()["server.crt"])
        with pytest.raises(JobError, match="certificate verify failed"):
            read_texts(source)
