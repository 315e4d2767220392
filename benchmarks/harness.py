"""Defines workloads, and measures each tool that runs one."""

import json
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
FOLDER = HERE.parent / ".bench"
MEGADIFF = Path(sys.executable).with_name("megadiff")

Answer = Mapping[str, object]


class BenchmarkError(Exception):
    """A contender failed, or gave a wrong answer."""


@dataclass(frozen=True)
class Contender:
    """A tool's command, whose output ends with its answer as a JSON object.

    If the answer has the key `seconds`, the tool timed itself, and that time is used instead of the process's.
    """

    name: str
    command: Sequence[object]
    expect: Answer
    """What the answer must hold."""
    target: float | None = None
    """For a peer: how many times as fast megadiff should be."""
    limit: float | None = None
    """For megadiff: the seconds that it should stay under."""
    verify: Callable[[], bool] | None = None
    """Checks what the last run wrote."""
    reset: Callable[[], None] | None = None
    """Removes what an earlier run wrote outside `Setup.out`. It is called before each run, and not timed."""
    count_bytes: Callable[[], int] | None = None
    """Counts the bytes that have crossed its network link so far."""
    bytes_target: float | None = None
    """For a peer: how many times as many bytes as megadiff it should move."""


@dataclass(frozen=True)
class Setup:
    """The scale and memory limit that a workload is prepared for."""

    scale: float
    memory_limit: str | None = None

    def size(self, full: int) -> int:
        """Scale a full-size count."""
        return max(1, round(full * self.scale))

    @property
    def out(self) -> Path:
        """A folder for a contender's output. It is removed before each run."""
        return FOLDER / "out"

    def data(self, name: str, write: Callable[[Path], object]) -> Path:
        """Return the path of an input file or folder, and write it unless an earlier run did."""
        path = FOLDER / "data" / f"x{self.scale:g}" / name
        if not path.exists():
            draft = path.with_name(f"draft-{name}")
            shutil.rmtree(draft, ignore_errors=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            write(draft)
            draft.rename(path)
        return path

    def megadiff(
        self, *arguments: object, expect: Answer, limit: float | None = None, verify: Callable[[], bool] | None = None
    ) -> Contender:
        """Return megadiff's command, with `--out`, so that the time includes the report and the whole difference."""
        limited = ["--memory-limit", self.memory_limit] if self.memory_limit else []
        command = [MEGADIFF, *arguments, "--out", self.out, "--json", *limited]
        return Contender("megadiff", command, expect, limit=limit, verify=verify)


def peer(name: str, script: str, *arguments: object, expect: Answer, target: float | None = None) -> Contender:
    """Return a script in peers/, to be run in the peers' own environment."""
    return Contender(name, [_peers_python(), HERE / "peers" / script, *arguments], expect, target)


@cache
def _peers_python() -> Path:
    folder, wanted = FOLDER / "peers", HERE / "peers" / "requirements.txt"
    python, installed = folder / "bin" / "python", folder / "requirements.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--requirement", wanted], check=True)
        shutil.copy(wanted, installed)
    return python


@dataclass(frozen=True)
class Workload:
    """A named benchmark: its data, and the tools that run on it."""

    name: str
    about: str
    prepare: Callable[[Setup], AbstractContextManager[Sequence[Contender]]]
    """Gives megadiff first, and then its peers."""
    memory: bool
    """Whether `--memory` runs it at its size and at ten times it."""
    bounded: bool
    """Whether `--memory` runs each of its megadiff commands with a small limit."""
    timed: bool
    """Whether it is one of the speed runs."""


def workload(
    name: str, *, memory: bool = False, bounded: bool = False, timed: bool = True
) -> Callable[[Callable[[Setup], Iterator[list[Contender]]]], Workload]:
    """Declare a workload by a generator that prepares it, yields its contenders once, and cleans up.

    The first line of its docstring describes it in the results.
    """

    def declare(prepare: Callable[[Setup], Iterator[list[Contender]]]) -> Workload:
        return Workload(name, (prepare.__doc__ or "").splitlines()[0], contextmanager(prepare), memory, bounded, timed)

    return declare


@dataclass(frozen=True)
class Measurement:
    """The times and peak memory of one tool on one workload."""

    name: str
    seconds: float
    """The median."""
    peak_bytes: int
    runs: list[float]
    target: float | None = None
    limit: float | None = None
    link_bytes: int | None = None
    """The most bytes that a run moved over its network link, if they were counted."""
    bytes_target: float | None = None


class _Usage(NamedTuple):
    seconds: float
    peak_bytes: int
    link_bytes: int


def measure(contenders: Sequence[Contender], setup: Setup, runs: int) -> list[Measurement]:
    """Run each tool `runs` times. They take turns, so that a slow period of the machine affects all of them."""
    taken: list[list[_Usage]] = [[] for _ in contenders]
    for run in range(runs):
        for contender, results in zip(contenders, taken, strict=True):
            shutil.rmtree(setup.out, ignore_errors=True)
            if contender.reset:
                contender.reset()
            results.append(_run(contender))
            if run == runs - 1 and contender.verify and not contender.verify():
                raise BenchmarkError(f"{contender.name} wrote the wrong rows")
    return [_summarise(contender, results) for contender, results in zip(contenders, taken, strict=True)]


def _summarise(contender: Contender, results: list[_Usage]) -> Measurement:
    times = [usage.seconds for usage in results]
    return Measurement(
        contender.name,
        statistics.median(times),
        max(usage.peak_bytes for usage in results),
        times,
        contender.target,
        contender.limit,
        max(usage.link_bytes for usage in results) if contender.count_bytes else None,
        contender.bytes_target,
    )


def _run(contender: Contender) -> _Usage:
    count_bytes = contender.count_bytes or (lambda: 0)
    bytes_before = count_bytes()
    command = [sys.executable, "-I", "-S", str(HERE / "timed.py"), *map(str, contender.command)]
    done = subprocess.run(command, cwd=HERE.parent, capture_output=True, text=True, check=True)
    output, _, last = done.stdout.rstrip().rpartition("\n")
    usage = json.loads(last)
    try:
        answer = json.loads(output[output.rfind("\n{") + 1 :])
    except ValueError:
        answer = None
    if usage["status"] not in (0, 1) or not isinstance(answer, dict):  # megadiff exits with 1 when the data differs
        raise BenchmarkError(f"{contender.name} failed with status {usage['status']}:\n{done.stderr[-2000:]}")
    given = {key: answer.get(key) for key in contender.expect}
    if not given or given != contender.expect:
        raise BenchmarkError(f"{contender.name} answered {given}, not {contender.expect}")
    return _Usage(round(answer.get("seconds", usage["seconds"]), 3), usage["peak_bytes"], count_bytes() - bytes_before)
