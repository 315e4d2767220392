"""RE2 patterns for the parts of ISO 8601 text, and the English names of months and weekdays.

The patterns check only the layout of the digits. A parser still has to refuse 30 February.
"""

DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
NANOSECOND_DATE = r"(?:1[7-9]|2[01])[0-9]{2}-[0-9]{2}-[0-9]{2}"
"""The years 1700 to 2199, which fit a timestamp in nanoseconds. Arrow does not notice when that overflows."""
CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}"
OFFSET = r"(?:Z|[+-][0-9:]+)"

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAYS = ("thursday", "friday", "saturday", "sunday", "monday", "tuesday", "wednesday")
"""In this order because 1970-01-01 was a Thursday."""
