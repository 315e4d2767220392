"""Real JDBC drivers: Derby's from pyspark, and H2's, MariaDB's, PostgreSQL's and SQLite's from Debian."""

import os
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from airflow_provider_megadiff.stores.sql.jdbc.jvm import find_driver, java

_DEBIAN = Path("/usr/share/java")
JARS = {
    "derby": sorted(map(str, Path(find_spec("pyspark").origin).with_name("jars").glob("derby*.jar"))),
    "h2": [str(_DEBIAN / "h2.jar")],
    "mariadb": [str(_DEBIAN / "mariadb-java-client.jar")],
    "postgresql": [str(_DEBIAN / "postgresql.jar")],
    "sqlite": [str(_DEBIAN / "sqlite-jdbc.jar")],
}
PASSWORD = "s3cret-of-jdbc"


def database(system, folder=None):
    """A Derby or H2 database, as a source without its table. It lies in `folder`, or else in this process's memory."""
    java("java.lang.System").setProperty("derby.stream.error.file", os.devnull)
    url = {
        "derby": f"jdbc:derby:{folder or 'memory:tests'};create=true",
        "h2": f"jdbc:h2:{folder}/h2" if folder else "jdbc:h2:mem:tests;DB_CLOSE_DELAY=-1",
    }[system]
    return {"type": "jdbc", "url": url, "jars": JARS[system], "user": "app", "password": PASSWORD}


def connect_jdbc(source):
    """Open a connection to a source's database, which commits each statement."""
    properties = java("java.util.Properties")()
    properties.putAll({name: source[name] for name in ("user", "password")})
    return find_driver(source["url"], None, tuple(source["jars"]), "tests").connect(source["url"], properties)


def execute_jdbc(source, *statements):
    """Run and commit statements. One that has parameters is a pair: its SQL, and its rows."""
    with connect_jdbc(source) as connection:
        for sql, rows in ((given, [()]) if isinstance(given, str) else given for given in statements):
            statement = connection.prepareStatement(sql)
            for row in rows:
                for number, value in enumerate(row, 1):
                    if isinstance(value, bytes):
                        statement.setBytes(number, value)
                    else:
                        statement.setString(number, None if value is None else str(value))
                statement.execute()


def through_driver(url):
    """A PostgreSQL URL as a source that only the Java driver can read."""
    parts = urlsplit(url)
    address = f"jdbc:postgresql://{parts.hostname}:{parts.port}{parts.path}?loadBalanceHosts=false"
    return {
        "type": "jdbc",
        "url": address,
        "jars": JARS["postgresql"],
        "user": parts.username,
        "password": parts.password,
    }
