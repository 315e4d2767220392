"""Keep data out of the messages of a job that has a protected field.

In malformed input a protected value can be anywhere: in another column, in the place of the header, or in a folder's
name. So such a job quotes none of these. Every error and log record of a run passes through its `Redactor`.
"""

import difflib
import logging
import os
import re
import threading
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from airflow_provider_megadiff.errors import DataError, MegadiffError
from airflow_provider_megadiff.monitor import CURRENT, Monitor
from airflow_provider_megadiff.spec.base import Spec
from airflow_provider_megadiff.spec.compare import Rule
from airflow_provider_megadiff.spec.source import Source
from airflow_provider_megadiff.spec.step import Step

WITHHELD = "<withheld>"

_FOLDER_NAME = r"(?P<name>[^/\s='\"]+)="
_FOLDER = re.compile(rf"{_FOLDER_NAME}[^/]*(?=/)")
_LAST_FOLDER = re.compile(rf"(?<=/){_FOLDER_NAME}(?!{WITHHELD})[^/\n]*?(?=[.:] |\.?$| (?:is|has|holds|lacks|and) )")
"""For a path that no `note_path` told of, as on a worker. A value may hold spaces, so its end is a guess."""
_QUOTED = re.compile(r"'(?=([^'\n]*)')")
_SEVERAL_WITHHELD = re.compile(rf"{WITHHELD}(?:, {WITHHELD})+")
_SIMILARITY_OF_A_TYPO = 0.8
_QUOTES = "quotes"
_WALKED = (Spec, str, dict, list, tuple)
_NOTED_FOLDERS: deque[str] = deque(maxlen=1000)
_HANDLERS_LOCK = threading.Lock()

E = TypeVar("E", bound=Exception)


def mark_quotes(error: E, *quotes: str) -> E:
    """Mark the parts of an error's message that are data, for a redactor to withhold."""
    vars(error)[_QUOTES] = quotes
    return error


def collect_quotes(error: BaseException | None) -> tuple[str, ...]:
    """Collect the marked quotes of an error, and of the earlier errors whose messages it may repeat."""
    return () if error is None else (*vars(error).get(_QUOTES, ()), *collect_quotes(error.__context__))


def note_path(path: str) -> None:
    """Note a path that is about to go into a message, where nothing else would show the end of its last folder."""
    if "=" in (last := path.rpartition("/")[2]) and last not in _NOTED_FOLDERS.copy():
        _NOTED_FOLDERS.append(last)


def redact_folders(path: str) -> str:
    """Withhold the value of each partition folder in the path of a file."""
    return _FOLDER.sub(rf"\g<name>={WITHHELD}", path)


@dataclass
class Redactor:
    """Removes data from messages, once it is active. Picklable.

    Attributes:
        active: Whether any field is protected. A dataset's tags can turn it on in mid-run.
    """

    active: bool = False
    _job_words: set[str] = field(default_factory=set, repr=False)
    _protected_names: set[str] = field(default_factory=set, repr=False)
    _undeclared_names: list[frozenset[str]] = field(default_factory=list, repr=False)

    def add_settings(self, settings: Spec) -> None:
        """Turn on if a job or source protects a field. Messages may repeat its texts, since the user wrote them."""
        for setting in _walk(settings):
            self.active |= _protects(setting)
            self._protected_names.update(re.split(r"[.\[]", path)[0].casefold() for path in _list_protected(setting))
            if isinstance(setting, str):
                self._job_words.update([setting, *re.split(r"[./\[\]]", setting), *setting.split("/")])

    def add_tagged_names(self, names: Collection[str]) -> None:
        """Turn on if a source's own tags protect or encrypt these columns."""
        self.active |= bool(names)
        self._job_words.update(names)
        self._protected_names.update(map(str.casefold, names))

    def add_doubtful_names(self, names: Collection[str]) -> None:
        """Note a source's column names that may be data, as the first row of a CSV file is if it has no header."""
        self._undeclared_names.append(frozenset(names))

    def redact(self, text: str, quotes: Iterable[str] = ()) -> str:
        """Withhold partition values, doubtful names and these quotes from a message."""
        if not self.active:
            return text
        names = [repr(name) for name in self._find_doubtful_names(text) if not self.is_known(name)]
        for quote in sorted(filter(None, [*quotes, *names]), key=len, reverse=True):
            text = text.replace(quote, WITHHELD)
        text = _FOLDER.sub(self._redact_folder, text)
        for folder in sorted(_NOTED_FOLDERS.copy(), key=len, reverse=True):
            text = re.sub(rf"(?<=/){re.escape(folder)}(?=[.:,]?(?:\s|$))", self._redact_folder, text)
        text = _LAST_FOLDER.sub(self._redact_folder, text)
        return _SEVERAL_WITHHELD.sub(WITHHELD, text)

    def redact_path(self, path: str) -> str:
        """Withhold the partition values from the path of a file or a folder."""
        return redact_folders(f"{path}/")[:-1] if self.active else path

    def copy_for_worker(self) -> "Redactor":
        """Make a redactor for a worker's log. Errors are redacted where they arrive."""
        return Redactor(self.active)

    @contextmanager
    def guard_logs(self, job: Monitor | None = None) -> Iterator[None]:
        """Redact the package's log records during a block.

        Args:
            job: The monitor of this redactor's job. Records of threads that work for another job are left alone.
        """
        logger, handler = logging.getLogger(__package__), _LogRedactor(self, job)
        # The list is replaced, not changed: a thread that is going through it would otherwise skip a redactor.
        with _HANDLERS_LOCK:
            logger.handlers = [handler, *logger.handlers]  # it must see each record before any handler that writes it
        try:
            yield
        finally:
            with _HANDLERS_LOCK:
                logger.handlers = [other for other in logger.handlers if other is not handler]

    @contextmanager
    def guard_errors(self) -> Iterator[None]:
        """Redact the error that ends a block."""
        try:
            yield
        except Exception as error:
            if not self.active:
                raise
            redacted = self._redact_error(error)
            try:
                if redacted is error:
                    raise
                raise redacted.with_traceback(error.__traceback__) from None
            finally:  # `from None` only hides the original error, and log collectors still find it
                redacted.__cause__ = redacted.__context__ = None

    def _redact_error(self, error: Exception) -> Exception:
        """Rewrite the error's message, or make a new error if its class builds the message from other data."""
        if isinstance(error, MegadiffError):
            message = self.redact(str(error), collect_quotes(error))
        elif os.environ.get("MEGADIFF_DEBUG"):
            return error
        else:
            message = f"This {type(error).__name__} may quote protected data. To see its text, set MEGADIFF_DEBUG=1."
        error.args = (message,)
        for attribute in ("__notes__", _QUOTES):
            vars(error).pop(attribute, None)
        if str(error) in (message, repr(message)):
            return error
        return DataError(message) if isinstance(error, MegadiffError) else RuntimeError(message)

    def _find_doubtful_names(self, text: str) -> set[str]:
        """Find the doubtful names that a message quotes, also as `cleanse` respells and numbers them."""
        doubtful = {name for names in self._undeclared_names if not self._are_real(names) for name in names}
        stems = set(map(_stem, doubtful)) - {""}
        respelled = {name for name in _QUOTED.findall(text) if _stem(name) in stems}
        return respelled | {name for name in doubtful if repr(name) in text}

    def _are_real(self, names: Iterable[str]) -> bool:
        """Tell whether a source's names include all the protected ones, and so cannot be a row of data."""
        return bool(self._protected_names) and self._protected_names <= set(map(str.casefold, names))

    def is_known(self, name: str) -> bool:
        """Tell whether the job has this name, give or take a typo."""
        words = [word.casefold() for word in self._job_words]
        return bool(difflib.get_close_matches(name.casefold(), words, n=1, cutoff=_SIMILARITY_OF_A_TYPO))

    def _redact_folder(self, folder: re.Match[str]) -> str:
        """Keep a folder that the job itself names, such as its sink's, unless the job also has a field of its name."""
        name = folder[0].partition("=")[0]
        return folder[0] if folder[0] in self._job_words and name not in self._job_words else f"{name}={WITHHELD}"


def _stem(name: str) -> str:
    """Reduce a name to its letters and digits, without the numbers at its end."""
    return re.sub(r"(?:[\W_]+[0-9]+)+$|[\W_]", "", name, flags=re.ASCII)


def _walk(settings: object) -> Iterator[object]:
    """Yield a spec and every value inside it that is or may hold a spec or a text."""
    yield settings
    if isinstance(settings, Spec):
        settings = [value for value in vars(settings).values() if isinstance(value, _WALKED)]
    elif isinstance(settings, dict):
        settings = list(settings.items())
    for member in settings if isinstance(settings, list | tuple) else ():
        yield from _walk(member)


def _protects(setting: object) -> bool:
    """Tell whether a part of a job protects, masks, encrypts or decrypts a field."""
    return isinstance(setting, Spec) and any(vars(setting).get(name) for name in ("protect", "mask", "keyring"))


def _list_protected(setting: object) -> Iterable[str]:
    """List the paths that a part of a job protects, encrypts or masks."""
    match setting:
        case Source():
            return setting.protect
        case Step():
            return setting.protected_paths()
        case Rule(mask=True):
            return [setting.path]
    return ()


class _LogRedactor(logging.Handler):
    """Rewrites records on their way up. A filter would not do: it misses the records of the loggers below its own."""

    def __init__(self, redactor: Redactor, job: Monitor | None) -> None:
        super().__init__()
        self._redactor = redactor
        self._job = job

    def emit(self, record: logging.LogRecord) -> None:
        is_for_other_job = self._job is not None and CURRENT.get(self._job) is not self._job
        if self._redactor.active and not is_for_other_job:
            record.msg, record.args = self._redactor.redact(record.getMessage()), None
        # Where logging is not set up, Python prints warnings itself, but only if it finds no handler at all.
        handlers = [*logging.getLogger(__package__).handlers, *logging.root.handlers]
        prints = handlers[-1:] == [self] and all(isinstance(handler, _LogRedactor) for handler in handlers)
        if prints and logging.lastResort and record.levelno >= logging.lastResort.level:
            logging.lastResort.handle(record)
