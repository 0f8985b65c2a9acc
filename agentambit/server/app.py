"""Assemble the server. A feature is a function that adds its routes, files or jobs to it.

A route's `call.workspace` is already limited to the caller's token. Its docstring and annotations
go into OpenAPI, and `tests/server/test_access.py` tries it with missing, wrong and foreign tokens.
"""

from __future__ import annotations

from agentambit.client.workspace import Workspace
from agentambit.server import (
    approvals,
    console,
    exporting,
    health,
    knowledge,
    mcp_http,
    memory,
    openapi,
    protocol,
    rooms,
    scheduler,
)
from agentambit.server.routing import MAX_REQUEST_BYTES, Server

FEATURES = (
    protocol.add_to,
    memory.add_to,
    approvals.add_to,
    mcp_http.add_to,
    exporting.add_to,
    rooms.add_to,
    knowledge.add_to,
    scheduler.add_to,
    console.add_to,
    health.add_to,
    openapi.add_to,
)


def create_server(workspace: Workspace, max_request_bytes: int = MAX_REQUEST_BYTES) -> Server:
    """Build the ASGI app that `ambit serve` runs, with every feature.

    Args:
        workspace: The local workspace to serve. The caller closes it after the server has stopped.
        max_request_bytes: The largest request body to accept. A larger one gets a 413.

    Returns:
        The server. More routes and jobs can be added until it starts.
    """
    server = Server(workspace, max_request_bytes)
    for add_to in FEATURES:
        add_to(server)
    return server
