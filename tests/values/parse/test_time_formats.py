from datetime import UTC, date, datetime, time
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import example, given, settings, strategies as st

from airflow_provider_megadiff.errors import JobError
from airflow_provider_megadiff.values.parse.time_formats import check_patterns, parse_with_patterns
from airflow_provider_megadiff.values.time.iso import format_times

INSTANT = pa.timestamp("us", "UTC")


def read(text, *patterns, to=INSTANT, zone="UTC", **options):
    found = parse_with_patterns(pa.array([None, text, None]), patterns, to, zone, this_year=2024, **options)
    assert found.type == to
    first, written, last = format_times(found).to_pylist()
    assert first is last is None
    return written


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("yyyy-MM-dd", "2020-1-5", "2020-01-05T00:00:00Z"),
        ("YYYY-MM-dd", "2021-01-01", "2021-01-01T00:00:00Z"),
        ("M/d/yyyy", "12/25/2021", "2021-12-25T00:00:00Z"),
        ("M/d/yyyy", "12/25/21", None),
        ("dd.MM.yy", "01.02.43", "2043-02-01T00:00:00Z"),
        ("dd.MM.yy", "01.02.44", "1944-02-01T00:00:00Z"),
        ("dd.MM.yy", "01.02.1901", "1901-02-01T00:00:00Z"),
        ("yyMMdd", "240229", "2024-02-29T00:00:00Z"),
        ("yyyyMMdd", "2021111", None),
        ("yyyyMMddHHmmssSSS", "20210304050607089", "2021-03-04T05:06:07.089Z"),
        ("Hmm", "905", "1970-01-01T09:05:00Z"),
        ("dd-MMM-yyyy", "04-mar-2021", "2021-03-04T00:00:00Z"),
        ("MMM d, yyyy", "September 9, 2021", "2021-09-09T00:00:00Z"),
        ("MMM yyyy", "ſep 2021", None),
        ("MM-dd", "02-29", "2000-02-29T00:00:00Z"),
        ("yyyy-MM-dd", "2021-02-29", None),
        ("yyyy-MM-dd", "2021-13-01", None),
        ("yyyy-MM-dd", "2021-01-00", None),
        ("yyyy-MM-dd", "2021-01-01\n", None),
        ("yyyy-DDD", "2020-366", "2020-12-31T00:00:00Z"),
        ("yyyy-DDD", "2021-366", None),
        ("EEE, d MMM yyyy", "Thu, 4 Mar 2021", "2021-03-04T00:00:00Z"),
        ("EEE, d MMM yyyy", "Friday, 4 Mar 2021", None),
        ("h:mm a", "12:30 AM", "1970-01-01T00:30:00Z"),
        ("h:mm a", "12:30 pm", "1970-01-01T12:30:00Z"),
        ("h:mm", "12:30", "1970-01-01T00:30:00Z"),
        ("h:mm a", "13:30 pm", None),
        ("K a", "0 PM", "1970-01-01T12:00:00Z"),
        ("kk", "24", "1970-01-01T00:00:00Z"),
        ("HH", "24", None),
        ("HH:mm a", "15:00 AM", None),
        ("ss.SSS", "01.5", "1970-01-01T00:00:01.5Z"),
        ("ss.SSS", "01.5000", None),
        ("HH:mmZ", "10:00+05:30", "1970-01-01T04:30:00Z"),
        ("HH:mmZZ", "10:00-0100", "1970-01-01T11:00:00Z"),
        ("HH:mmZ", "10:00z", "1970-01-01T10:00:00Z"),
        ("HH:mmZ", "10:00+25", None),
        ("yyyy-MM-dd HH ZZZ", "2021-07-01 12 Europe/Berlin", "2021-07-01T10:00:00Z"),
        ("yyyy-MM-dd HH ZZZ", "2021-07-01 12 Europe/Nowhere", None),
        ("yyyy-MM-dd HH ZZZ", "2021-07-01 12 Europe", None),
        ("yyyy-MM-dd HH ZZZ", "2021-03-28 02 Europe/Berlin", None),
        ("yyyy-MM-dd HH z", "2021-07-01 12 PST", "2021-07-01T19:00:00Z"),
        ("yyyy-MM-dd HH z", "2021-07-01 12 UTC", "2021-07-01T12:00:00Z"),
        ("yyyy'T'HH 'o''clock' ''", "2021t05 O'CLOCK '", "2021-01-01T05:00:00Z"),
        ("yyyy年M月d日", "2021年3月4日", "2021-03-04T00:00:00Z"),
        ("yyyy.MM", "2021x03", None),
        ("ISO", "2020-01-01 10:00:00PST", "2020-01-01T18:00:00Z"),
        ("iso", "2020-01-01T10:00 gmt", "2020-01-01T10:00:00Z"),
        ("iso", "2020-01-01T10:00:00.000-0700", "2020-01-01T17:00:00Z"),
        ("iso", "25/12/2020", None),
        ("epoch_ms", "1609459200001", "2021-01-01T00:00:00.001Z"),
        ("epoch_s", "-1.25", "1969-12-31T23:59:58.75Z"),
        ("epoch_ns", "1609459200000000001", None),
        ("epoch_s", "9" * 18, None),
        ("epoch_s", "2021-01-01", None),
    ],
)
def test_patterns(pattern, text, expected):
    assert read(text, pattern) == expected


def test_the_zone_applies_unless_the_text_has_its_own():
    patterns = ("yyyy-MM-dd HH:mm", "yyyy-MM-dd HH:mmZ")
    los_angeles = {"zone": "America/Los_Angeles"}
    assert read("2021-07-01 12:00", *patterns, **los_angeles) == "2021-07-01T19:00:00Z"
    assert read("2021-07-01 12:00+02", *patterns, **los_angeles) == "2021-07-01T10:00:00Z"
    assert read("2021-11-07 01:30", *patterns, **los_angeles) == "2021-11-07T08:30:00Z"
    assert read("2021-03-14 02:30", *patterns, **los_angeles) is None
    assert read("2021-07-01 12:00", *patterns, zone="+05:30") == "2021-07-01T06:30:00Z"


def test_a_prefix_is_read_only_on_request_and_never_inside_a_number():
    assert read("2021-03-04 05:06", "yyyy-MM-dd") is None
    assert read("2021-03-04 05:06", "yyyy-MM-dd", "iso", prefix=True) == "2021-03-04T00:00:00Z"
    assert read("2021-03-041", "yyyy-MM-dd", prefix=True) is None


@pytest.mark.parametrize(
    ("text", "patterns", "to", "expected"),
    [
        ("2021-03-04T05:06:07.123999Z", (), pa.timestamp("ms", "UTC"), "2021-03-04T05:06:07.123Z"),
        ("2021-03-04T05:06:07.9+01:00", ("iso",), pa.timestamp("s", "UTC"), "2021-03-04T04:06:07Z"),
        ("2021-03-04T05:06:07Z", (), pa.date32(), "2021-03-03"),
        ("2021-11-07T09:30:00Z", (), pa.time32("s"), "01:30:00"),
        ("4 March 2021 23:00", (), pa.date32(), "2021-03-04"),
        ("04/03/2021 23:59", ("dd/MM/yyyy HH:mm",), pa.time64("us"), "23:59:00"),
        ("23:59:00.5", ("HH:mm:ss.S",), pa.time32("s"), "23:59:00"),
    ],
)
def test_a_time_is_cut_only_on_request(text, patterns, to, expected):
    assert read(text, *patterns, to=to, zone="America/Los_Angeles") is None
    assert read(text, *patterns, to=to, zone="America/Los_Angeles", truncate=True) == expected


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("yyyy-MM-ddTHH", "as in 'T'"),
        ("HH:mmXXX", "Write Z"),
        ("%Y-%m-%d", "strftime"),
        ("yyyy-mm-dd HH:mm", "M is the month"),
        ("YYYY-MM-DD", "Write d"),
        ("yyyy 'at", "not closed"),
        ("--", "no field"),
        ("", "no field"),
        ("d" * 30, "too long"),
        ("yyyy\ud800", "control character"),
    ],
)
def test_a_faulty_pattern_is_refused_with_the_cure(pattern, cause):
    with pytest.raises(JobError, match=cause):
        check_patterns([pattern])


@given(
    st.lists(st.datetimes(datetime(1000, 1, 1), datetime(9999, 1, 1)), max_size=8),
    st.sampled_from(["UTC", "Europe/Berlin", "Australia/Lord_Howe"]),
)
def test_what_strftime_writes_is_read_back(moments, zone):
    def reread(written, pattern, to):
        texts = pa.array([moment.strftime(written) for moment in moments], pa.string())
        return parse_with_patterns(texts, [pattern], to, zone).to_pylist()

    instants = [moment.replace(tzinfo=ZoneInfo(zone), fold=0).astimezone(UTC) for moment in moments]
    real = [
        at.astimezone(ZoneInfo(zone)).replace(tzinfo=None) == local for at, local in zip(instants, moments, strict=True)
    ]
    assert reread("%a %d %B %Y %I.%M.%S.%f %p", "E dd MMMM yyyy hh.mm.ss.SSSSSS a", INSTANT) == [
        instant if exists else None for instant, exists in zip(instants, real, strict=True)
    ]
    assert reread("%Y%j", "yyyyDDD", pa.date32()) == [date(m.year, m.month, m.day) for m in moments]
    assert reread("%H%M%S", "HHmmss", pa.time32("s")) == [time(m.hour, m.minute, m.second) for m in moments]


_pieces = st.sampled_from([*"yYMdDEHkhKamsSZzX'-: .(\\é", "yyyy", "MMM", "ZZZ", "''", "SSSSSSSSSSSS", "iso", "epoch_s"])
_words = st.sampled_from([*"019-: .'(\\éZ", "12", "2021", "0000", "99", "Mar", "Thu", "pm", "PST", "+05:30", "Etc/"])


@settings(max_examples=300)
@given(
    st.lists(_pieces, max_size=5).map("".join),
    st.lists(st.lists(_words, max_size=5).map("".join), max_size=20),
    st.sampled_from([INSTANT, pa.timestamp("ns"), pa.date32(), pa.time32("ms")]),
    st.booleans(),
)
@example("yyyy", ["0000", "9999"], pa.timestamp("ns"), True)
def test_any_pattern_is_refused_or_reads_any_text(pattern, texts, to, lenient):
    try:
        check_patterns([pattern])
    except JobError:
        return
    strings = pa.array(texts, pa.string())
    found = parse_with_patterns(strings, [pattern], to, "Asia/Tehran", truncate=lenient, prefix=lenient)
    assert (found.type, len(found)) == (to, len(texts))
