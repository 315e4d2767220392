"""Replaces the dataset [1, 2] by [3, 4] in PATH/0, PATH/1 and so on, and dies one step later each time.

Usage: killed_writer.py PATH [S3 ENDPOINT]. Prints the number of the first writer that lived to its end.
"""

import asyncio
import os
import signal
import sys
from itertools import count

import pyarrow as pa

from airflow_provider_megadiff.spec.access import FileAccess
from airflow_provider_megadiff.spec.sinks import JsonlSink
from airflow_provider_megadiff.stores.dataset import jsonl  # noqa: F401 - imported once, before the forks
from tests.support.datasets import write

root, *endpoint = sys.argv[1:]
if endpoint:
    from aiobotocore.session import AioSession
    from fsspec.asyn import sync
    from s3fs import S3FileSystem

    session = AioSession()
    asyncio.run(session.create_client("s3", endpoint_url=endpoint[0]).__aenter__())  # loads its models, for all forks


def die_at(last, path):
    steps = count()

    def step():
        if next(steps) == last:
            os.kill(os.getpid(), signal.SIGKILL)

    def on_disk(event, arguments):
        if event in ("fcntl.flock", "os.truncate") or (arguments and str(arguments[0]).startswith(path)):
            step()

    async def on_s3(self, method, *arguments, **settings):
        if method.startswith(("put", "delete")):
            step()
        return await call(self, method, *arguments, **settings)

    if endpoint:
        call, S3FileSystem._call_s3 = S3FileSystem._call_s3, on_s3
        S3FileSystem.call_s3 = lambda self, *given, **more: sync(self.loop, on_s3, self, *given, **more)
    else:
        sys.addaudithook(on_disk)


def replace(number):
    sink = JsonlSink(path=f"{root}/{number}", conn_id="s3" if endpoint else None)
    write(sink, {"id": [1]}, {"id": [2]}, resolve=resolve)
    die_at(number, sink.path)
    write(sink, {"id": [3]}, {"id": [4]}, resolve=resolve)


def resolve(conn_id, wanted):
    return FileAccess({"endpoint_url": endpoint[0], "session": session})


pa.array([0])  # its first call imports much, which would be repeated in every fork
for number in count():
    if not os.fork():
        replace(number)
        os._exit(0)
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        print(number)
        sys.exit(status)
