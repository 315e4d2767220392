"""The settings under which MySQL and MariaDB are read, natively or through their JDBC drivers."""

SETUP = (
    # A server's own sql_select_limit would cut every result short, with no error. By default, it also drops a client
    # that takes no rows for a minute, as one may that is busy with the other side.
    "SET time_zone = '+00:00', sql_select_limit = 18446744073709551615, net_write_timeout = 86400",
    # With its padding, a CHAR key would not be found again. The mode that takes this one's place affects no query.
    # Only MariaDB runs the comment. By default it keeps 64 warnings, and a later one may say that a value was cut.
    "SET sql_mode = REPLACE(@@sql_mode, 'PAD_CHAR_TO_FULL_LENGTH', 'NO_DIR_IN_CREATE')"
    " /*M! , max_error_count = 65535 */",
    "START TRANSACTION READ ONLY",
)

TRANSIENT_CODES = (1040, 1203, 1226, 1205, 1412, 1927)
"""Too many connections (three codes), a lock wait timeout, a changed table definition and a killed connection."""

UTF8_HEX = "LOWER(HEX(CONVERT({0} USING utf8mb4)))"
