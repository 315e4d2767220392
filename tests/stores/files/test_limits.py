"""Input past a limit is refused quickly, in a process whose memory and processor time are capped."""

import gzip

import pyarrow as pa
import pyarrow.parquet as pq

from airflow_provider_megadiff.spec.limits import MAX_COLUMNS, MAX_DEPTH, MAX_NUMBER_LENGTH, MAX_RECORD_BYTES
from tests.support.capped import read_capped
from tests.support.files import read


def bomb(start, filling):
    """Eight gigabytes, once decompressed."""
    return gzip.compress(start) + gzip.compress(filling * (2**22 // len(filling))) * 2**11


def test_input_past_a_limit_is_refused(write):
    too_long, too_deep = "longer than the limit of 64 MiB", "deeper than the limit of 100 levels"
    wide = range(MAX_COLUMNS + 1)
    cases = {
        write("line.txt.gz", bomb(b"a\n", b"a")): f"line 2: a record is {too_long}",
        write("header.csv.gz", bomb(b"a", b"a")): f"line 1: a record is {too_long}",
        write("quote.csv.gz", bomb(b'a\n"', b"a" * 99 + b"\n")): f"line 2: a record is {too_long}",
        write("string.json.gz", bomb(b'[{},\n{"a":"', b"a")): f"a record is {too_long}",
        write("brackets.json.gz", bomb(b'{"a":', b"[")): too_deep,
        write("blank.csv.gz", bomb(b"a,b\n", b"\n")): "more than the limit of 500 times",
        write("blank-and-wide.csv", ",".join(map(str, wide[:-1])) + "\n" * 2**20): "read 0 rows",
        write("deep.json", '{}\n{"a":' + "[" * 50_000 + "]" * 50_000 + "}"): f"line 2: a value is nested {too_deep}",
        write("number.json", f'{{}}\n{{"a":{"9" * (MAX_NUMBER_LENGTH + 1)}}}'): "line 2: a number is longer",
        write("exponent.json", f'{{"a":1e{"9" * 101}}}'): "line 1: a number is longer",
        write("wide.json", "".join(f'{{"{n}":1}}\n' for n in wide)): "limit of 10,000 columns",
        write("wide.csv", ",".join(map(str, wide))): "limit of 10,000 columns",
        write("commas.csv", "a,b\n" + "," * 20_000_000): "line 2: this row has more cells than the limit",
        (long := write("long.parquet", "")): too_long,
    }
    pq.write_table(pa.table({"v": ["a" * (MAX_RECORD_BYTES + 1)]}), long, compression="zstd")
    for message, expected in zip(read_capped(cases, 40), cases.values(), strict=True):
        assert expected in message


def test_input_at_a_limit_is_read(write):
    deep, number = "[" * (MAX_DEPTH - 1) + "]" * (MAX_DEPTH - 1), "1." + "1" * (MAX_NUMBER_LENGTH - 2)
    assert read(write("a.json", f'{{"deep":{deep},"number":{number}}}')) == [{"deep": deep, "number": number}]
    assert len(read(write("a.csv", (",".join(map(str, range(MAX_COLUMNS))) + "\n") * 2))[0]) == MAX_COLUMNS
