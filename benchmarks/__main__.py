"""Run workloads, check every answer, and print time, peak memory and ratios against the targets."""

import argparse
import compileall
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import results
from benchmarks.harness import FOLDER, HERE, BenchmarkError, Setup, Workload, measure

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


def main() -> int:
    """Run the chosen workloads, and return 1 if any failed."""
    known = _find_workloads()
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--scale", type=float, default=1, help="the share of the full size (default: 1)")
    parser.add_argument("--runs", type=int, default=3, help="how many runs to take the median of (default: 3)")
    parser.add_argument("--no-peers", action="store_true", help="measure megadiff alone, and save nothing")
    parser.add_argument("--memory", action="store_true", help="run at 1x and 10x the size, with a 1GB limit")
    parser.add_argument("--results", type=Path, default=FOLDER / "results.json", help="the file to merge results into")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(known):
        parser.error(f"unknown workload {unknown.pop()!r}. Choose from {', '.join(known)}.")
    names = options.workloads or [name for name in known if known[name].memory or not options.memory]
    compileall.compile_dir(HERE.parent / "airflow_provider_megadiff", quiet=1)  # as pip does for the peers
    section = "memory" if options.memory else "speed"
    entries, failed = {}, False
    for name in names:
        print(f"{name}: {known[name].about}", file=sys.stderr, flush=True)
        try:
            if options.memory:
                entries[name] = _measure_memory(known[name], options.scale)
            else:
                entries[name] = _measure_speed(known[name], options.scale, options.runs, not options.no_peers)
        except BenchmarkError as error:
            print(f"{name}: {error}", file=sys.stderr)
            failed = True
        if not options.no_peers:
            results.save(options.results, section, name, entries.get(name))
    print(results.tables({section: entries}))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
