"""`ambit graph`."""

from __future__ import annotations

import logging
import os
from contextlib import closing
from typing import IO

import click

from agentambit.cli.exits import needs_extra
from agentambit.cli.options import (
    acting_agent,
    given,
    identity_options,
    json_option,
    open_workspace,
    os_user,
    together,
    workspace_options,
)
from agentambit.cli.output import blocks, json_array, say, table, tell, working
from agentambit.client.wire import encode
from agentambit.knowledge import NAMESPACE, layout, mirror, snapshot, stats
from agentambit.knowledge.export import FORMATS

_NOTICES_SHOWN = 10
_one_graph = together(
    click.option("--namespace", metavar="NAME", default=NAMESPACE, show_default=True),
    identity_options,
    workspace_options,
)


@click.group()
@workspace_options
def graph() -> None:
    """Query, export, mirror and measure knowledge graphs."""


@graph.command()
@click.argument("statement", metavar="CYPHER")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.IntRange(1, 86_400),
    default=60,
    show_default=True,
    help="Stop a query that runs for longer.",
)
@json_option
@_one_graph
def query(statement: str, namespace: str, timeout: int, as_json: bool) -> None:
    """Run one read-only Cypher statement over what the agent may read.

    Nodes are Entity, Episode and Approval. Try: "MATCH (a:Entity)-[r]->(b:Entity) RETURN a, r, b"
    """
    with needs_extra("knowledge", "`ambit graph query`"):
        from agentambit.knowledge import cypher

    agent = acting_agent(open_workspace(), namespace)
    with working("Querying"):
        answer = cypher.query(agent, namespace, statement, timeout)
    if as_json:
        json_array(dict(zip(answer.columns, row, strict=True)) for row in answer.rows)
    else:
        table(answer.columns, ([_cell(cell) for cell in row] for row in answer.rows), "No rows.")
    _tell_notices(answer.notices)


def _cell(value: object) -> object:
    return encode(value).decode() if isinstance(value, dict | list | bool) else value


def _tell_notices(notices: list[str]) -> None:
    tell(*(line for notice in notices[:_NOTICES_SHOWN] for line in notice.split("\n")))
    if len(notices) > _NOTICES_SHOWN:
        tell(f"({len(notices) - _NOTICES_SHOWN:,} more notices are not shown)")


@graph.command()
@click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMATS)),
    default="cypher",
    show_default=True,
    help="memgraph and neo4j are cypher, after that server's statements for indexes.",
)
@click.option("-o", "--output", type=click.File("wb"), default="-", help="[standard output]")
@_one_graph
def export(namespace: str, form: str, output: IO[bytes]) -> None:
    """Write what the agent may read as Cypher statements, or as GraphML.

    Without --agent, this reads as an operator.
    """
    agent = acting_agent(open_workspace(), namespace, operator=given("agent") is None)
    with working("Reading"):
        taken = snapshot.take(agent, namespace)
    output.writelines(f"{line}\n".encode() for line in FORMATS[form](taken))
    output.flush()
    _tell_notices(taken.notices)


@graph.command()
@click.argument("url", metavar="bolt://HOST:PORT")
@click.option("--follow", is_flag=True, help="Keep it in sync until Ctrl-C, through outages.")
@click.option(
    "--bolt-user",
    metavar="NAME",
    envvar="AMBIT_BOLT_USER",
    default="neo4j",
    help="The server's user.  [AMBIT_BOLT_USER, else neo4j]",
)
@click.option(
    "--database",
    metavar="NAME",
    envvar="AMBIT_BOLT_DATABASE",
    help="[AMBIT_BOLT_DATABASE, else the server's default]",
)
@click.option(
    "--name",
    metavar="NAME",
    help="Tells this workspace from others on the server. An agent's token needs one.  "
    "[an id kept in the workspace]",
)
@_one_graph
def sync(
    url: str, namespace: str, follow: bool, bolt_user: str, database: str | None, name: str | None
) -> None:
    """Mirror one scope's graph to Memgraph or Neo4j, touching only what the mirror made.

    The server's password is read from AMBIT_BOLT_PASSWORD. Without --agent, this reads as an
    operator.
    """
    with needs_extra("bolt", "`ambit graph sync`"):
        from agentambit.knowledge import bolt

    logging.getLogger("neo4j").setLevel(logging.CRITICAL)  # its failures are reported in one line
    ws = open_workspace()
    agent = acting_agent(ws, namespace, operator=given("agent") is None)
    scope, _ = agent.membership(namespace)
    mark, password = mirror.mark_of(ws, namespace, scope, name), os.environ.get(bolt.PASSWORD)
    with closing(bolt.Mirror(url, mark, bolt_user, password, database)) as server:
        tell(f"Mirroring {stats.place(namespace, scope)} as nodes with _ambit = '{mark}'.")
        if not agent.entries(namespace, layout.ROOT, limit=1, peek=True).entries:
            tell("That scope has no graph. `ambit graph stats` lists those that do.")
        if follow:
            return bolt.follow(server, agent, namespace, tell)
        with working("Syncing"):
            synced = server.sync(snapshot.take(agent, namespace, peek=True))
    say(str(synced))


@graph.command("stats")
@click.option("--namespace", metavar="NAME", help="Only the graphs of this namespace.")
@json_option
@workspace_options
def show_stats(namespace: str | None, as_json: bool) -> None:
    """Count the entities, relations, episodes and communities of each graph."""
    found = map(stats.stats, stats.graphs(open_workspace(), os_user(), namespace))
    if as_json:
        json_array(found)
    else:
        blocks(([str(each)] for each in found), "There is no graph yet.")
