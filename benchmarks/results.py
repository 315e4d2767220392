"""Saves results as JSON, merged across runs, and formats them as Markdown tables."""

import json
import os
import platform
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness import Measurement, Workload

GROWTH = 10
MEMORY_LIMIT = "1GB"
_MAX_PEAK_BYTES = 1.3e9
_MAX_SLOWDOWN = 15
SMALL_MEMORY_LIMIT = "256MB"
_MAX_BOUNDED_PEAK_BYTES = 600e6

Entry = dict[str, Any]
Results = dict[str, dict[str, Entry]]
"""By section, `speed`, `memory` or `bounded`, and then by workload."""


def entry(workload: Workload, scale: float, measured: Iterable[Measurement]) -> Entry:
    """Describe one workload's measurements, and the machine that they were taken on."""
    machine = (
        f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    )
    return {"about": workload.about, "scale": scale, "machine": machine, "measured": list(map(asdict, measured))}


def load(file: Path) -> Results:
    """Read the saved results, if there are any."""
    saved: Results = json.loads(file.read_text()) if file.exists() else {}
    return saved


def save(file: Path, section: str, name: str, new: Entry | None) -> None:
    """Save a workload's entry. A workload that failed has none, and its previous entry is removed."""
    saved = load(file)
    saved[section] = {key: kept for key, kept in (saved.get(section, {}) | {name: new}).items() if kept}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(saved, indent=1) + "\n")


def title(name: str, found: Entry) -> str:
    """Return the workload's name, with its scale unless that is 1."""
    return name if found["scale"] == 1 else f"{name} (scale {found['scale']:g})"


def seconds(measured: Entry) -> str:
    """Format a measurement's time."""
    decimals = 2 if measured["seconds"] < 10 else 1
    return f"{measured['seconds']:.{decimals}f} s"


def _memory(measured: Entry) -> str:
    return f"{measured['peak_bytes'] / 1e9:.2f} GB"


def _against(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def _speed_rows(entries: dict[str, Entry]) -> Iterator[Sequence[str]]:
    yield "Workload", "Tool", "Time", "Peak memory", "Time / megadiff's", "Target"
    for name, found in entries.items():
        ours, *peers = found["measured"]
        limit = _against(f"under {ours['limit']:g} s", ours["seconds"] < ours["limit"]) if ours["limit"] else ""
        yield title(name, found), ours["name"], seconds(ours), _memory(ours), "", limit
        for peer in peers:
            ratio = peer["seconds"] / ours["seconds"]
            target = _against(f"{peer['target']:g}x", ratio >= peer["target"]) if peer["target"] else ""
            yield "", peer["name"], seconds(peer), _memory(peer), f"{ratio:.2f}x", target


def _link_rows(entries: dict[str, Entry]) -> Iterator[Sequence[str]]:
    yield "Workload", "Tool", "Bytes on the link", "Bytes / megadiff's", "Target"
    for name, found in entries.items():
        ours, *peers = found["measured"]
        yield title(name, found), ours["name"], f"{ours['link_bytes'] / 1e6:,.1f} MB", "", ""
        for peer in peers:
            ratio, wanted = peer["link_bytes"] / ours["link_bytes"], peer["bytes_target"]
            target = _against(f"{wanted:g}x", ratio >= wanted) if wanted else ""
            yield "", peer["name"], f"{peer['link_bytes'] / 1e6:,.1f} MB", f"{ratio:.2f}x", target


def _memory_rows(entries: dict[str, Entry]) -> Iterator[Sequence[str]]:
    yield "Workload", "Time", f"At {GROWTH} times the size", "Growth", "Peak memory", "Target"
    for name, found in entries.items():
        small, large = found["measured"]
        growth = large["seconds"] / small["seconds"]
        slowdown = _against(f"{_MAX_SLOWDOWN}x", growth <= _MAX_SLOWDOWN)
        peak = _against(f"{_MAX_PEAK_BYTES / 1e9} GB", large["peak_bytes"] < _MAX_PEAK_BYTES)
        yield (
            title(name, found),
            seconds(small),
            seconds(large),
            f"{growth:.1f}x",
            _memory(large),
            f"{slowdown}, {peak}",
        )


def _bounded_rows(entries: dict[str, Entry]) -> Iterator[Sequence[str]]:
    yield "Workload", "Command", "Time", f"Peak memory with a limit of {SMALL_MEMORY_LIMIT}", "Target"
    for name, found in entries.items():
        for measured in found["measured"]:
            peak = measured["peak_bytes"]
            target = _against(f"{_MAX_BOUNDED_PEAK_BYTES / 1e6:.0f} MB", peak < _MAX_BOUNDED_PEAK_BYTES)
            yield title(name, found), measured["name"], seconds(measured), f"{peak / 1e6:,.0f} MB", target


def _markdown(rows: Iterable[Sequence[str]], *, with_targets: bool) -> str:
    """Format rows whose last column is the target."""
    header, *body = (row if with_targets else row[:-1] for row in rows)
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    lines = [header, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def tables(results: Results, *, with_targets: bool = True) -> str:
    """Format the results as Markdown tables, followed by the machines that they were measured on."""
    sections = {"speed": _speed_rows, "memory": _memory_rows, "bounded": _bounded_rows}
    machines = {found["machine"] for entries in results.values() for found in entries.values()}
    drawn = [rows(results[name]) for name, rows in sections.items() if results.get(name)]
    linked = {name: found for name, found in results.get("speed", {}).items() if found["measured"][0].get("link_bytes")}
    if linked:
        drawn.insert(1, _link_rows(linked))
    formatted = [_markdown(rows, with_targets=with_targets) for rows in drawn]
    return "\n\n".join([*formatted, *(f"Measured on {machine}." for machine in sorted(machines))])
