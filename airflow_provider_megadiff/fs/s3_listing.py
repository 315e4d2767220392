"""List a folder on S3, including keys that contain a doubled slash.

s3fs strips such slashes from the paths that it is asked to list, and so never shows `d//b.parquet`.
"""

from collections.abc import Iterator
from typing import Any

import fsspec


def list_prefix(fs: fsspec.AbstractFileSystem, path: str) -> list[dict[str, Any]]:
    """List a folder as fsspec does. A key after a doubled slash counts as a direct child."""
    bucket, key, _ = fs.split_path(path.rstrip("/"))
    if not bucket:
        return list(fs.ls(path, detail=True))
    return list(_list(fs, bucket, f"{key}/" if key else ""))


def _list(fs: fsspec.AbstractFileSystem, bucket: str, prefix: str) -> Iterator[dict[str, Any]]:
    request = {"Bucket": bucket, "Prefix": prefix, "Delimiter": "/", **fs.req_kw}
    while True:
        page = fs.call_s3("list_objects_v2", **request)
        for found in page.get("Contents", ()):
            if found["Key"] != prefix:  # the object that stands for the folder itself
                yield {
                    "name": f"{bucket}/{found['Key']}",
                    "type": "file",
                    "size": found["Size"],
                    "ETag": found.get("ETag"),
                }
        for folder in page.get("CommonPrefixes", ()):
            if folder["Prefix"] == f"{prefix}/":
                yield from _list(fs, bucket, folder["Prefix"])
            else:
                yield {"name": f"{bucket}/{folder['Prefix']}", "type": "directory", "size": 0}
        if not page.get("IsTruncated"):
            return
        request["ContinuationToken"] = page["NextContinuationToken"]
