"""Translate the errors of executors, and of Spark itself, for the user."""

import re
from base64 import b64decode

from pyspark.errors import AnalysisException, PySparkException, PythonException

from airflow_provider_megadiff.engines.spark.executor import unpack
from airflow_provider_megadiff.errors import DataError, JobError, TransientError, install_advice
from airflow_provider_megadiff.runtime.spill_cipher import SpillCipher

_ENCRYPTED = re.compile(r"megadiff-sealed-error<([\w+/=]+)>")
_NO_MODULE = re.compile(r"ModuleNotFoundError: No module named '([\w.]+)'")
_NO_PYTHON = re.compile(r"Cannot run program|PYTHON_VERSION_MISMATCH|Error from python worker")
_PYTHON_CAUSE = re.compile(r"^[\w.]+(?:Error|Exception)\b.*", re.MULTILINE)
_CONDITION = re.compile(r"\[([A-Z][A-Z_.0-9]+)\]")
_DATA_EXCEPTION = "SQLSTATE: 22"
_CURE = (
    f"{install_advice('spark')} Do so on every executor, under the driver's version of Python, "
    "and name that Python in PYSPARK_PYTHON."
)


def translate_error(cipher: SpillCipher, error: Exception, *, quote: bool) -> Exception:
    """Make our own error from one that ended a Spark job. Set `quote` only if its text can hold no data."""
    text = str(error)
    if found := _ENCRYPTED.search(text):
        raised: Exception = unpack(cipher, b64decode(found[1]))
        return raised
    if found := _NO_MODULE.search(text):
        return JobError(f"Spark's executors cannot import {found[1]}. {_CURE}")
    if _NO_PYTHON.search(text):
        return JobError(f"Spark's executors cannot start a matching Python. {_CURE}")
    if quote:
        causes = _PYTHON_CAUSE.findall(text) if isinstance(error, PythonException) else []
        return TransientError(f"Spark could not finish the job: {causes[-1][:400] if causes else first_line(error)}")
    found = _CONDITION.search(text)
    kind = (
        DataError if _DATA_EXCEPTION in text else JobError if isinstance(error, AnalysisException) else TransientError
    )
    return kind(
        f"Spark could not finish the job: {found[1] if found else type(error).__name__}. Its message is left out, "
        "as it may quote a value. Run the source's query on its own to see it."
    )


def first_line(error: Exception) -> str:
    """Return Spark's message without the plan and the stack trace."""
    text = error.getMessage() if isinstance(error, PySparkException) else ""
    lines = (text or str(getattr(error, "java_exception", error))).strip().splitlines()
    return lines[0][:400].rstrip(";") if lines else type(error).__name__
