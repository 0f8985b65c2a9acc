"""The fault tests at length, and the memory that listing a long audit takes.

    python -m benchmarks.faults [kills] [days] [cuts] [restarts] [streams] [--scale 0.1]

It stops with a traceback at the first promise broken. docs/durability.md has the results.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.stores.faults import ordinary, scenarios, streams, workload
from tests.support.postgres import Cluster

STORES = ["file", "sqlite", "postgres"]
KILLS, KILLS_PER_WORKSPACE = 1000, 10
FAULTS, FAULTS_PER_DAY = 500, 20
CUTS = 1000
RESTARTS = 20
EVENTS = 1_000_000
MOST_MEGABYTES = 200


class Trial:
    """Each part returns a line about one store, or None where it does not apply."""

    def __init__(self, store: str, cluster: Cluster | None, scale: float) -> None:
        self._store, self._cluster, self._scale = store, cluster, scale

    def _scaled(self, count: int) -> int:
        return max(1, round(count * self._scale))

    @contextlib.contextmanager
    def _workspace(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as parent:
            dsn = self._cluster.new_schema() if self._cluster else None
            yield workload.create(Path(parent, "ws"), self._store, dsn)

    def kills(self) -> str:
        rounds, writes = self._scaled(KILLS // KILLS_PER_WORKSPACE), 0
        for seed in range(rounds):
            with self._workspace() as folder:
                scenarios.kill_at_random(folder, seed, KILLS_PER_WORKSPACE)
                writes += _acknowledged(folder)
        return f"{rounds * KILLS_PER_WORKSPACE:,} kills, {writes:,} acknowledged commits, all whole"

    def days(self) -> str:
        rounds, writes = self._scaled(FAULTS // FAULTS_PER_DAY), 0
        for seed in range(rounds):
            with self._workspace() as folder:
                ordinary.live_through(folder, seed, FAULTS_PER_DAY, on_disk=not self._cluster)
                writes += _acknowledged(folder)
        return f"{rounds * FAULTS_PER_DAY:,} ordinary faults, {writes:,} acknowledged, all whole"

    def cuts(self) -> str | None:
        if self._cluster:
            return None
        cuts, seeds = 0, itertools.count()
        while cuts < self._scaled(CUTS):
            with self._workspace() as folder:
                cuts += scenarios.cut_power(folder, next(seeds), calls=8, share=0.08)
        return f"{cuts:,} power cuts, all whole"

    def restarts(self) -> str | None:
        if not self._cluster:
            return None
        each, writes = self._scaled(RESTARTS // 2), 0
        for seed, mode in enumerate(["fast", "immediate"]):
            with self._workspace() as folder:
                scenarios.restart_database(folder, seed, self._cluster, [mode] * each)
                writes += _acknowledged(folder)
        return f"{2 * each} restarts, {writes:,} acknowledged commits, all whole"

    def streams(self) -> str:
        count, peaks = self._scaled(EVENTS), []
        with self._workspace() as folder:
            streams.fill(folder, count)
            for command in streams.COMMANDS:
                peak, lines = streams.measure(folder, command)
                assert lines >= (2 if "--group-by" in command else count), command
                assert peak < MOST_MEGABYTES, f"{command} took {peak:.0f} MB"
                peaks.append(f"{command.split()[0]} {peak:.0f} MB")
        return f"{count:,} events and violations: {', '.join(peaks)}"


def _acknowledged(folder: Path) -> int:
    return sum(note[0] == "wrote" for note in scenarios.ledger_of(folder).notes())


def main() -> None:
    parts = ["kills", "days", "cuts", "restarts", "streams"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--store", action="append", choices=STORES)
    parser.add_argument("--scale", type=float, default=1)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part called {min(unknown)}")
    for store in options.store or STORES:
        with Cluster(durable=True) if store == "postgres" else contextlib.nullcontext() as cluster:
            trial = Trial(store, cluster, options.scale)
            for part in options.parts or parts:
                if line := getattr(trial, part)():
                    print(f"{store:9}{line}", flush=True)


if __name__ == "__main__":
    main()
