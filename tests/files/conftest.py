import pytest

from airflow_provider_megadiff.formats.csv import dialect
from airflow_provider_megadiff.fs import byte_ranges, text_blocks


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def tiny(monkeypatch):
    """Blocks and splits of a few bytes, so that small files meet every kind of boundary."""
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 7)
    monkeypatch.setattr(dialect, "_WORTH_RE2", 0)
    monkeypatch.setattr(byte_ranges, "SPLIT_BYTES", 40)
    monkeypatch.setattr(byte_ranges, "_SAMPLE_BYTES", 30)


@pytest.fixture(params=["whole", "in pieces"])
def any_size(request):
    if request.param == "in pieces":
        request.getfixturevalue("tiny")
