"""`ambit mcp`."""

from __future__ import annotations

import click

from agentambit.cli.exits import needs_extra
from agentambit.cli.options import (
    acting_agent,
    identity_options,
    judge_option,
    open_workspace,
    workspace_options,
)


@click.command()
@click.option("--namespace", metavar="NAME", help="Where keys that name no namespace go.")
@identity_options
@judge_option
@workspace_options
def mcp(namespace: str | None) -> None:
    """Give an MCP host the memory tools, over standard input and output, as one agent."""
    with needs_extra("mcp", "`ambit mcp`"):
        from agentambit.server.mcp_server import serve_stdio, toolbox

    workspace = open_workspace(hosting=True)
    agent = acting_agent(workspace)
    if namespace is not None:
        agent.assert_scope(namespace)
    serve_stdio(toolbox(workspace, agent, namespace))
