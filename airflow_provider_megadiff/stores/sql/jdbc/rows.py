"""Read a ResultSet as arrays of text.

A call from Python for each cell would cost most of the time. So the loop over the rows is put together from method
handles, which need no Java compiler, and it runs inside the JVM.
"""

import secrets
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_megadiff.runtime.batches import BATCH_BYTES
from airflow_provider_megadiff.stores.sql.jdbc.jvm import boxed_int, function, java, java_type

Handle = Any
Getter = Callable[[Any, int], Handle]
"""Given a ResultSet and a column's number, a handle without arguments that gives the current cell as an object."""


def _handles() -> Any:
    return java("java.lang.invoke.MethodHandles")


def method(owner: str, name: str, *parameters: str) -> Handle:
    """Find a method of the JDK. Its first argument is the receiver, unless it is static."""
    found = java(owner).class_.getMethod(name, *map(java_type, parameters))
    return _handles().publicLookup().unreflect(found)


def _chain(*steps: Handle) -> Handle:
    """Join handles so that each takes what the one before it returns."""

    def link(first: Handle, second: Handle) -> Handle:
        fitted = first.asType(first.type().changeReturnType(second.type().parameterType(0)))
        return _handles().filterReturnValue(fitted, second)

    return reduce(link, steps)


def cell(name: str, *more: tuple[str, Any], then: Handle | None = None) -> Getter:
    """Build a call of a ResultSet's getter, with more arguments by class. `then` converts a cell that is not null."""

    def getter(rows: Any, column: int) -> Handle:
        get = method("java.sql.ResultSet", name, "int", *(owner for owner, _ in more))
        get = _handles().insertArguments(get, 0, rows, boxed_int(column), *(value for _, value in more))
        if then is None:
            return get
        is_null = method("java.util.Objects", "isNull", "java.lang.Object")
        same = _handles().identity(java("java.lang.Object"))
        return _chain(get, _handles().guardWithTest(is_null, same, then.asType(same.type())))

    return getter


def in_python(convert: Callable[[Any], str]) -> Handle:
    """Wrap a Python function as a handle for `then`. It is slow, since it is called for each cell."""
    return method("java.util.function.Function", "apply", "java.lang.Object").bindTo(function(convert))


def read_texts(rows: Any, getters: Sequence[Getter]) -> Iterator[list[pa.Array]]:
    """Read a batch at a time: an array for each column, with the `toString` of its cells."""
    end, null = (f"{mark}{secrets.token_urlsafe(9)}" for mark in "\x1e\x1f")  # random, so that no data holds them
    written, utf8 = java("java.lang.StringBuilder")(), _Utf8()
    fill = _build_fill_loop(rows, getters, written, end, null)
    while True:
        fill.invokeWithArguments()
        size = written.length()
        if size:
            cells = pc.split_pattern(pa.array([utf8.encode(written)], pa.string()), end).values[:-1]
            cells = pc.if_else(pc.equal(cells, null), None, cells)
            yield [cells.take(np.arange(column, len(cells), len(getters))) for column in range(len(getters))]
        if size < BATCH_BYTES:
            return
        written.setLength(0)


class _Utf8:
    """Encodes through one small buffer, since large garbage makes the JVM's heap grow. It refuses a lone surrogate."""

    def __init__(self) -> None:
        self._encoder = java("java.nio.charset.StandardCharsets").UTF_8.newEncoder()
        self._buffer = java("java.nio.ByteBuffer").allocate(2**18)

    def encode(self, text: Any) -> bytes:
        characters, pieces = java("java.nio.CharBuffer").wrap(text), []
        while characters.hasRemaining():
            outcome = self._encoder.encode(characters, self._buffer.clear(), True)
            if outcome.isError():
                outcome.throwException()
            pieces.append(bytes(memoryview(self._buffer.array())[: self._buffer.position()]))
        return b"".join(pieces)


def _build_fill_loop(rows: Any, getters: Sequence[Getter], written: Any, end: str, null: str) -> Handle:
    """Build the loop that fills one batch.

    while (written.length() < BATCH_BYTES && rows.next()) for each cell: written.append(cell ?: null).append(end)
    """
    handles = _handles()
    to_text = handles.insertArguments(
        method("java.util.Objects", "toString", "java.lang.Object", "java.lang.String"), 1, null
    )
    append = method("java.lang.StringBuilder", "append", "java.lang.String")
    write = _chain(to_text, append.bindTo(written), handles.insertArguments(append, 1, end))
    cells = [handles.dropReturn(_chain(getter(rows, number), write)) for number, getter in enumerate(getters, 1)]
    batches = handles.insertArguments(method("java.lang.Math", "floorDiv", "int", "int"), 1, boxed_int(BATCH_BYTES))
    length = method("java.lang.CharSequence", "length").bindTo(written)
    more = method("java.sql.ResultSet", "next").bindTo(rows)
    # 0 or 1, which this cast reads as false or true.
    full = handles.explicitCastArguments(
        _chain(length, batches, method("java.lang.Integer", "signum", "int")), more.type()
    )
    return handles.whileLoop(None, handles.guardWithTest(full, handles.empty(more.type()), more), _run_in_order(cells))


def _run_in_order(steps: Sequence[Handle]) -> Handle:
    if len(steps) == 1:
        return steps[0]
    half = len(steps) // 2  # as a tree, so that a wide table does not overflow the stack
    return _handles().foldArguments(_run_in_order(steps[half:]), _run_in_order(steps[:half]))
