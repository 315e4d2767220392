from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from airflow_provider_megadiff.errors import JobError
from tests.support.postgres import postgres_server
from tests.support.reading import read_texts

PEM = serialization.Encoding.PEM


def self_signed():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=tests")
    now, day = datetime.now(UTC), timedelta(1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return {"server.crt": certificate.public_bytes(PEM), "server.key": private}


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
