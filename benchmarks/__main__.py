"""Run workloads, check every answer, and print time, peak memory and ratios against the targets."""

import argparse
import compileall
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

from benchmarks import results
from benchmarks.harness import FOLDER, HERE, MEGADIFF, BenchmarkError, Setup, Workload, measure

FAMILIES = (
    "flat",
    "delta",
    "nested",
    "ingest",
    "postgres",
    "load",
    "mysql",
    "reconcile",
    "dynamodb",
    "spark",
    "shapes",
    "sparse",
    "memory",
    "start",
)
"""The modules that declare workloads."""


def _find_workloads() -> dict[str, Workload]:
    modules = (import_module(f"benchmarks.{family}") for family in FAMILIES)
    return {found.name: found for module in modules for found in vars(module).values() if isinstance(found, Workload)}


def _measure_speed(workload: Workload, scale: float, runs: int, peers: bool) -> results.Entry:
    setup = Setup(scale)
    with workload.prepare(setup) as contenders:
        return results.entry(workload, scale, measure(contenders if peers else contenders[:1], setup, runs))


def _measure_memory(workload: Workload, scale: float) -> results.Entry:
    measured = []
    for setup in (Setup(scale, results.MEMORY_LIMIT), Setup(scale * results.GROWTH, results.MEMORY_LIMIT)):
        with workload.prepare(setup) as contenders:
            measured += measure(contenders[:1], setup, 1)
    return results.entry(workload, scale, measured)


def _measure_bounded(workload: Workload, scale: float) -> results.Entry:
    setup = Setup(scale, results.SMALL_MEMORY_LIMIT)
    with workload.prepare(setup) as contenders:
        ours = [contender for contender in contenders if contender.command[0] == MEGADIFF]
        return results.entry(workload, scale, measure(ours, setup, 1))


def _choose_sections(workload: Workload, *, memory: bool, is_named: bool) -> list[str]:
    """List the sections of the results that a workload is measured for."""
    if not memory:
        return ["speed"] if workload.timed or is_named else []
    sections = ["memory"] * workload.memory + ["bounded"] * workload.bounded
    return sections or ["memory"] * is_named


def main() -> int:
    """Run the chosen workloads, and return 1 if any failed."""
    known = _find_workloads()
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--scale", type=float, default=1, help="the share of the full size (default: 1)")
    parser.add_argument("--runs", type=int, default=3, help="how many runs to take the median of (default: 3)")
    parser.add_argument("--no-peers", action="store_true", help="measure megadiff alone, and save nothing")
    parser.add_argument("--memory", action="store_true", help="run 1x and 10x within 1GB, and hard shapes within 256MB")
    parser.add_argument("--results", type=Path, default=FOLDER / "results.json", help="the file to merge results into")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(known):
        parser.error(f"unknown workload {unknown.pop()!r}. Choose from {', '.join(known)}.")
    compileall.compile_dir(HERE.parent / "airflow_provider_megadiff", quiet=1)  # as pip does for the peers
    measurers = {
        "speed": partial(_measure_speed, scale=options.scale, runs=options.runs, peers=not options.no_peers),
        "memory": partial(_measure_memory, scale=options.scale),
        "bounded": partial(_measure_bounded, scale=options.scale),
    }
    entries: results.Results = {section: {} for section in measurers}
    failed = False
    for name in options.workloads or known:
        for section in _choose_sections(known[name], memory=options.memory, is_named=bool(options.workloads)):
            print(f"{name}: {known[name].about}", file=sys.stderr, flush=True)
            try:
                entries[section][name] = measurers[section](known[name])
            except BenchmarkError as error:
                print(f"{name}: {error}", file=sys.stderr)
                failed = True
            if not options.no_peers:
                results.save(options.results, section, name, entries[section].get(name))
    print(results.tables(entries))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
