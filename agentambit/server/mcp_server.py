"""The tools as an MCP server, on version 1 or 2 of the SDK. The host says who is calling."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, cast

from agentambit import __version__
from agentambit.client.agent import Agent
from agentambit.client.workspace import Workspace
from agentambit.documents import FILE_TOOLS
from agentambit.errors import InvalidInput, missing_extra
from agentambit.knowledge import KNOWLEDGE_TOOLS
from agentambit.model.config import DEFAULT_OPTIONS
from agentambit.model.requests import Mode
from agentambit.model.values import quote
from agentambit.tools import MEMORY_TOOLS, Toolbox, ToolResult, explain

try:
    import anyio
    from mcp import types
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server
except ModuleNotFoundError:
    raise ModuleNotFoundError(missing_extra("mcp", "The MCP server")) from None

TOOLS = {tool.name: tool for tool in (*MEMORY_TOOLS, *KNOWLEDGE_TOOLS, *FILE_TOOLS)}
_READING = {
    *("ambit_get", "ambit_list", "ambit_history"),
    *("ambit_read_file", "ambit_list_files", "ambit_grep", "ambit_blame"),
}
_INSTRUCTIONS = (
    "Memory that you share with other agents. A path is namespace/key. Read a memory before you "
    "change it. When a result says DISPUTED, agents disagree: weigh their claims before you act."
)


def toolbox(workspace: Workspace, agent: Agent, namespace: str | None) -> Toolbox:
    """Bind the tools to an agent. With a namespace, bare keys, files and the graph go there."""
    box = Toolbox(agent, namespace, lambda: workspace.config.namespaces)
    if namespace is not None:  # it has to be declared already, so a typo creates nothing
        return box
    options = DEFAULT_OPTIONS | {"compare": "meaning"}  # the engine drops it if it has no judge
    return box._replace(provide=partial(workspace.declare, mode=Mode.IF_ABSENT, **options))


def _in_thread(work: Callable[[], ToolResult], writes: bool) -> Awaitable[ToolResult]:
    return anyio.to_thread.run_sync(work)


def create_mcp_server(
    box_for: Callable[[Any], Toolbox], in_thread: Callable[..., Awaitable[ToolResult]] = _in_thread
) -> Server[Any]:
    """Build an MCP server that offers the memory, knowledge and file tools.

    Args:
        box_for: Returns the toolbox for a call, given its HTTP request, or None over stdio.
        in_thread: Runs a call off the event loop, and is told whether it `writes`.

    Returns:
        The SDK's low-level server, with no transport yet.
    """
    listed = [
        types.Tool.model_validate(
            {"name": tool.name, "description": tool.description, "inputSchema": tool.schema}
        )
        for tool in TOOLS.values()
    ]

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed)

    async def call(request: Any, name: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        work = partial(_run, partial(box_for, request), name, arguments)
        result = await in_thread(work, writes=name not in _READING)
        content = [{"type": "text", "text": result.text}]
        return types.CallToolResult.model_validate({"content": content, "isError": result.is_error})

    # The one difference between the two SDKs: how handlers are registered and called.
    sdk: Any = Server
    about = {"name": "ambit", "version": __version__, "instructions": _INSTRUCTIONS}
    if hasattr(sdk, "call_tool"):
        server = sdk(**about)
        sdk.list_tools(server)(list_tools)
        sdk.call_tool(server, validate_input=False)(
            lambda name, arguments: call(server.request_context.request, name, arguments)
        )
    else:
        server = sdk(
            **about,
            on_list_tools=list_tools,
            on_call_tool=lambda at, asked: call(at.request, asked.name, asked.arguments or {}),
        )
    return cast("Server[Any]", server)


def _run(box: Callable[[], Toolbox], name: str, arguments: Mapping[str, Any]) -> ToolResult:
    if name not in TOOLS:
        unknown = InvalidInput(f"there is no tool {quote(name, 60)}")
        return ToolResult(explain(unknown), is_error=True)
    return TOOLS[name].call(box, arguments)


def serve_stdio(box: Toolbox) -> None:
    """Serve one agent until the host closes standard input."""
    server = create_mcp_server(lambda _: box)

    async def serve() -> None:
        # Left to wrap standard output itself, version 1 closes it before the command has ended.
        stdout = await anyio.open_file(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False)
        async with stdio_server(stdout=stdout) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(serve)
