"""The process's one JVM, and the drivers in it."""

import os
import threading
from functools import cache
from typing import Any

from airflow_provider_megadiff.errors import JobError, missing_extra

try:
    import jpype
except ImportError:
    raise missing_extra("jdbc", "Reading through a JDBC driver") from None

JavaError: Any = jpype.JException

_OPTIONS = (
    "-Duser.timezone=UTC",  # in any other zone, drivers move a time that the clocks skip
    "-Xrs",  # signals stay with Python
    "-Xmn64m",  # the garbage of a long read must not grow to a quarter of the machine's memory
)
_lock = threading.RLock()


def java(name: str) -> Any:
    """Find a class of the JDK, and start the JVM if it is not running."""
    with _lock:
        if not jpype.isJVMStarted():
            _start()
    return jpype.JClass(name)


def java_type(name: str) -> Any:
    """Find the `Class` of a name, which may also be `int` or `byte[]`."""
    return ({"int": jpype.JInt, "byte[]": jpype.JByte[:]}.get(name) or java(name)).class_


def _start() -> None:
    try:
        jpype.startJVM(*_OPTIONS, interrupt=False)
    except (ValueError, OSError, RuntimeError) as error:
        raise JobError(f"JDBC needs Java, which did not start. Install a JRE, or set JAVA_HOME. {error}") from None
    # The JVM would wait at exit for the thread that started it. A thread that attaches by itself is a daemon.
    jpype.JClass("java.lang.Thread").detach()


def function(body: Any) -> Any:
    """Wrap a Python function of one argument, so that Java can call it."""
    return jpype.JProxy(java("java.util.function.Function"), dict={"apply": body})


def boxed_int(value: int) -> Any:
    """Make a java.lang.Integer, where JPype would make a Long."""
    return jpype.JObject(value, jpype.JInt)


def find_driver(url: str, name: str | None, jars: tuple[str, ...], label: str) -> Any:
    """Load the driver of that class name, or else the one that accepts the URL."""
    missing = [jar for jar in jars if not os.path.isfile(jar)]
    if missing:
        raise JobError(f"{label}: there is no file {missing[0]}. Check 'jars'.")
    with _lock:
        loader = _loader(tuple(map(os.path.realpath, jars)))
    try:
        if name:
            drivers = [loader.loadClass(name).getConstructor().newInstance()]
        else:
            drivers = list(java("java.util.ServiceLoader").load(java("java.sql.Driver"), loader))
    except JavaError as error:
        raise JobError(f"{label}: the JDBC driver cannot be loaded ({error}). Check 'driver' and 'jars'.") from None
    for driver in drivers:
        if isinstance(driver, java("java.sql.Driver")) and driver.acceptsURL(url):
            return driver
    raise JobError(
        f"{label}: no JDBC driver accepts the URL. Check it, and list the driver's files in 'jars'. A connection's "
        "'driver_path' counts only if Airflow's [providers.jdbc] allow_driver_path_in_extra is on."
    )


@cache
def _loader(jars: tuple[str, ...]) -> Any:
    """Create a class loader for some files, since the JVM's own class path is fixed when it starts."""
    urls = [java("java.io.File")(jar).toURI().toURL() for jar in jars]
    return java("java.net.URLClassLoader")(java("java.net.URL")[:](urls))
