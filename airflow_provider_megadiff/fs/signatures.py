"""The first bytes by which a file that is read as text shows itself to be something else."""

import re

from airflow_provider_megadiff.errors import DataError
from airflow_provider_megadiff.fs.paths import FilePath

_DECOMPRESS = "Decompress it first."
_SIGNATURES = {
    rb"\x1f\x8b\x08": "compressed with gzip, though its name does not end in .gz. Set 'compression: gzip'.",
    rb"BZh[1-9]1AY&SY": "compressed with bzip2, though its name does not end in .bz2. Set 'compression: bz2'.",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard, though its name does not end in .zst. Set 'compression: zstd'.",
    rb"\xfd7zXZ\x00": f"compressed with xz. {_DECOMPRESS}",
    rb"\x04\x22\x4d\x18": f"compressed with LZ4. {_DECOMPRESS}",
    rb"\xff\x06\x00\x00sNaPpY": f"compressed with Snappy. {_DECOMPRESS}",
    rb"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as text.",
    rb"PAR1\x15": "a Parquet file. Set 'type: parquet'.",
    rb"Obj\x01": "an Avro file. Set 'type: avro'.",
}


def refuse_other_format(path: FilePath, start: bytes) -> None:
    """Raise a `DataError` that names the format if the start of a file is that of a known binary one."""
    for signature, cause in _SIGNATURES.items():
        if re.match(signature, start):
            raise DataError(f"{path} is not plain text: it is {cause}")
