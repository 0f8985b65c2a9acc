"""Run Ambit beside its peers, in turns, and print the ratios as Markdown.

    python -m benchmarks [SECTION ...] [--scale 0.1] [--folder DIR]

Exits 1 if a row is below its floor.
"""

from __future__ import annotations

import argparse
import logging
import os
import tempfile
from importlib import import_module

from benchmarks.harness import Bench, Row

SECTIONS = {
    "langgraph": (
        *("everyday", "first_read", "large_value", "large_search"),
        *("postgres", "wrapping", "quicker_peers"),
    ),
    "peers": ("files", "adapter", "threads", "processes", "command_line"),
    "frameworks": ("chat", "crew"),
    "deepagents": ("backend",),
    "mem0": ("mem0_calls",),
    "width": ("width",),
    "evidence": ("evidence",),
    "growth": ("growth", "batches"),
    "meaning": ("crowding", "judging"),
    "agent_framework": ("framework_files", "framework_history", "framework_checkpoints"),
    "anthropic": ("memory_tool",),
    "pydantic_ai": ("memory_store",),
    "merging": ("large_file", "hard_inputs"),
    "planning": ("plan",),
    "shadow": (
        *("shadow_store", "shadow_threads", "shadow_files"),
        *("shadow_autogen", "shadow_crewai", "shadow_adk"),
    ),
    "console": ("views",),
    "openai_agents": ("session",),
}
# These are long, or need a model or an environment of their own, so they run only when named.
APART = {"growth", "meaning", "planning", "evidence", "console", "openai_agents"}


def _time(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms" if seconds >= 0.005 else f"{seconds * 1e6:,.0f} µs"


def _line(row: Row) -> str:
    targets = (
        f"{target:.2g}" if target and target < 10 else f"{target or ''}"
        for target in (row.floor, row.goal)
    )
    ratio = f"{row.ratio:.2f}" if row.ratio < 10 else f"{row.ratio:.0f}"
    cells = (
        row.work,
        row.beside,
        _time(row.ours),
        _time(row.theirs),
        f"**{ratio}**",
        *targets,
        row.verdict,
    )
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=f"any of {', '.join(SECTIONS)}, or of their parts"
    )
    parser.add_argument("--scale", type=float, default=1, help="shrinks the largest inputs")
    parser.add_argument("--folder", help="where the stores go; it has to be on a real disk")
    options = parser.parse_args()
    parts = [(section, part) for section, each in SECTIONS.items() for part in each]
    wanted = set(options.sections or SECTIONS.keys() - APART)
    chosen = [each for each in parts if set(each) & wanted]
    if not chosen:
        parser.error("no such section")
    logging.getLogger("agentambit").setLevel(logging.ERROR)
    below = False
    print("| Work | Beside | Ambit | Peer | Ratio | Floor | Goal | Meets |\n" + "|---" * 8 + "|")
    # Removed only at the end: on some file systems, deleting many files slows creating others.
    with tempfile.TemporaryDirectory(dir=options.folder) as home:
        os.environ.update(
            CREWAI_DISABLE_TELEMETRY="true",
            CREWAI_STORAGE_DIR=home,
            OTEL_SDK_DISABLED="true",
            XDG_DATA_HOME=home,
        )
        for section, part in chosen:
            with Bench(home, options.scale) as bench:
                for row in getattr(import_module(f"benchmarks.{section}"), part)(bench):
                    print(_line(row), flush=True)
                    below |= row.ratio < (row.floor or 0)
    return int(below)


if __name__ == "__main__":
    raise SystemExit(main())
