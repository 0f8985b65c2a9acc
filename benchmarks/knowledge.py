"""Time the sleep cycle and recall on SQLite, and the algorithms beside networkx.

python benchmarks/knowledge.py [--entities 100000] [--keep FOLDER]

The graph has ten relations an entity, mostly within planted communities, and one episode for
every ten entities. The full size takes about ten minutes and 3 GB of disk.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from array import array
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import networkx

from agentambit import Agent, Workspace
from agentambit.knowledge import Knowledge, consolidate, cypher, layout
from agentambit.knowledge.algorithms import analyse
from agentambit.knowledge.briefing import compose
from agentambit.knowledge.graph import index_writes
from agentambit.model.requests import Write
from agentambit.model.words import words_of

NAMESPACE = "graph"
COMMUNITY = 500
COLD_RECALL = """
import sys, time
from agentambit import Workspace
from agentambit.knowledge import Knowledge
graph = Knowledge(Workspace.open(sys.argv[1]).agent("reader"), "graph")
started = time.perf_counter()
assert graph.recall("What do I know about Company 7?").entities[0].name == "Company 7"
print(time.perf_counter() - started)
"""


def name(number: int) -> str:
    return f"Company {number}"


def planted_edges(entities: int) -> list[tuple[int, int]]:
    dice = random.Random(1)
    edges: set[tuple[int, int]] = set()
    while len(edges) < entities * 10:
        source = dice.randrange(entities)
        nearby = source - source % COMMUNITY + dice.randrange(COMMUNITY)
        edges.add((source, nearby % entities if dice.random() < 0.8 else dice.randrange(entities)))
    return sorted(edges)


def bulk_writes(agent: Agent, entities: int, edges: list[tuple[int, int]]) -> Iterator[Write]:
    """What `store_entity` and `relate_entities` write, so that thousands can share a commit."""

    def indexed(key: str, value: Any, indexes: list[str]) -> Iterator[Write]:
        yield agent.stage(f"{NAMESPACE}/{key}", value)
        yield from index_writes(agent, NAMESPACE, layout.pointers(indexes, key))

    slugs = [layout.slug(name(number)) for number in range(entities)]
    for number, slug in enumerate(slugs):
        indexes = [layout.entities_with(word) for word in words_of(name(number))]
        yield from indexed(layout.ENTITIES + slug, {"name": name(number)}, indexes)
        kind = layout.property_key(slug, "kind")
        yield from indexed(kind, {name(number): "supplier"}, [layout.entities_with("supplier")])
    supplies = layout.slug("SUPPLIES")
    for source, target in edges:
        yield from indexed(
            layout.relation_key(slugs[source], supplies, slugs[target]),
            {"source": name(source), "type": "SUPPLIES", "target": name(target)},
            [layout.relations_into(slugs[target])],
        )


def build(folder: Path, entities: int, edges: list[tuple[int, int]]) -> None:
    month_ago = datetime.now(UTC) - timedelta(days=30)
    with Workspace.init(folder, "sqlite", clock=lambda: month_ago) as ws:
        ws.declare(NAMESPACE, policy="shared")
        graph, dice = Knowledge(ws.agent("loader"), NAMESPACE), random.Random(2)
        writes = bulk_writes(graph.agent, entities, edges)
        while batch := list(islice(writes, 5000)):
            ws.commit(batch)
        for number in range(entities // 10):
            about = [name(dice.randrange(entities))]
            graph.remember(f"Shipment s{number} arrived late", about, dice.uniform(0.2, 1))


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def compare_algorithms(entities: int, edges: list[tuple[int, int]]) -> None:
    sources, targets = (array("i", side) for side in zip(*edges, strict=True))
    ours = timed(lambda: analyse(entities, sources, targets))
    directed, undirected = networkx.DiGraph(edges), networkx.Graph(edges)
    theirs = timed(lambda: networkx.pagerank(directed, tol=1e-6 / entities))
    theirs += timed(lambda: networkx.community.louvain_communities(undirected, seed=1))
    print(f"PageRank and Louvain: {ours:.2f} s; networkx {theirs:.1f} s; {theirs / ours:.0f}x")


def time_recalls(ws: Workspace, entities: int) -> None:
    graph, dice = Knowledge(ws.agent("reader"), NAMESPACE), random.Random(3)
    queries: dict[str, Callable[[], str]] = {
        "a name": lambda: f"What do I know about {name(dice.randrange(entities))}?",
        "a rare word": lambda: f"s{dice.randrange(entities // 10)}",
        "a rare and a common word": lambda: f"shipment s{dice.randrange(entities // 10)}",
        "a word that every entity has": lambda: "suppliers",
    }
    for label, query in queries.items():
        took = sorted(timed(lambda q=query: graph.recall(q())) * 1000 for _ in range(200))
        median, slow = statistics.median(took), took[190]
        print(f"recall by {label}: median {median:.1f} ms, 95th percentile {slow:.1f} ms")
    cold = subprocess.check_output([sys.executable, "-c", COLD_RECALL, ws.location])
    print(f"first recall of a new process: {float(cold) * 1000:.1f} ms")


def time_cypher(entities: int) -> None:
    """On a smaller graph of its own, since each query loads all of it."""
    edges = planted_edges(entities)
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder), entities, edges)
        with Workspace.open(folder) as ws:
            count = "MATCH ()-[r]->() RETURN count(r)"
            took = timed(lambda: cypher.query(ws.agent("reader"), NAMESPACE, count))
    print(f"Cypher over {len(edges):,} relations: {took:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="build the workspace here, or reuse it")
    options = parser.parse_args()
    edges = planted_edges(options.entities)
    print(f"{options.entities:,} entities, {len(edges):,} relations")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        if not (folder / "ambit.yaml").exists():
            print(f"loading: {timed(lambda: build(folder, options.entities, edges)):.0f} s")
        with Workspace.open(folder) as ws:
            print(f"sleep cycle: {timed(lambda: print(consolidate(ws))):.1f} s")
            print(f"sleep cycle again: {timed(lambda: consolidate(ws)):.1f} s")
            time_recalls(ws, options.entities)
            print(f"briefing: {timed(lambda: compose(ws)):.2f} s")
    time_cypher(max(COMMUNITY, options.entities // 20))
    compare_algorithms(options.entities, edges)


if __name__ == "__main__":
    main()
