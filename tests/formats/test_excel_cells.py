"""Number formats, and counts of days."""

from datetime import datetime, timedelta
from random import Random

import pytest

from airflow_provider_megadiff.formats.excel.cells import Display, classify_format, format_serial

FORMATS = {
    Display.NUMBER: [
        *("General", "Standard", "@", "0.00E+00", "# ?/?", "[Red]0", "0*d", r"0\ \k\m\/\h", "#,##0.00 USD", "USD 0.00"),
        *('0.0" [mm]"', '0 "[h]"', "0.0 [s]", '0 "days; about"', '"days "General', '_("$"* #,##0_);_("$"* "-"_)'),
    ],
    Display.DATE: ["yyyy-mm-dd;@", "[$-F800]dddd", r"d\t\h mmmm", '[=0]"-";dd/mm/yyyy', 'yyyy"年"m"月"', "MMM-YY"],
    Display.TIMESTAMP: ["m/d/yy h:mm", "yyyy-mm-dd hh:mm:ss.000", 'yyyy-mm-dd"T"hh:mm"Z"'],
    Display.TIME: ["[$-409]h:mm AM/PM;@", "mm:ss.0", "hh:mm:ss,00"],
    Display.DURATION: ["[h]:mm:ss", "[HH]:MM", "[ss].00", "[Red][m]"],
}


@pytest.mark.parametrize("display", FORMATS)
def test_only_the_codes_of_a_format_say_what_a_number_is(display):
    assert {code: classify_format(164, code) for code in FORMATS[display]} == dict.fromkeys(FORMATS[display], display)


@pytest.mark.parametrize("digits", [15, 16, 17])
def test_a_time_in_any_year_survives_the_digits_that_its_writer_kept(digits):
    random, last = Random(1), datetime(9999, 12, 31, 23, 59, 59)
    for moment in [last, *(last - timedelta(milliseconds=random.randrange(255 * 10**12)) for _ in range(1000))]:
        stored = f"{(moment - datetime(1899, 12, 30)) / timedelta(days=1):.{digits}g}"
        assert format_serial(stored, Display.TIMESTAMP, counts_from_1904=False) == str(moment)


def test_the_calendar_of_1904_has_negative_times():
    assert format_serial("-0.25", Display.TIME, counts_from_1904=True) == "-06:00:00"
