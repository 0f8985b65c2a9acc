"""`ambit serve`."""

from __future__ import annotations

import logging
import signal
import sys

import click

from agentambit import InvalidInput
from agentambit.cli.exits import needs_extra
from agentambit.cli.options import given, judge_option, open_workspace, os_user, workspace_options
from agentambit.cli.output import say, tell, working
from agentambit.client.workspace import is_url


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65_535),
    default=7420,
    show_default=True,
    help="0 picks a free one.",
)
@click.option(
    "--max-request-mib",
    type=click.IntRange(1, 1024),
    default=32,
    show_default=True,
    help="Refuse larger requests.",
)
@judge_option
@workspace_options
def serve(host: str, port: int, max_request_mib: int) -> None:
    """Serve the workspace over HTTP and MCP, with a web console.

    Callers need a token from `ambit token create`. The link that this prints signs you in as an
    operator until the server stops.
    """
    with needs_extra("server", "`ambit serve`"):
        from agentambit.server.app import create_server
        from agentambit.server.listening import listen, url_of, web_server

    if is_url(given("workspace")):
        raise InvalidInput("`ambit serve` needs the workspace's folder, not a URL: use --workspace")
    if not host:  # an unset shell variable would mean every address
        raise InvalidInput("--host is empty")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    workspace = open_workspace(hosting=True)
    if workspace.judges:
        with working("Loading the judge"):
            workspace.judges.load(
                n for n, r in workspace.config.namespaces.items() if r.compares_meaning
            )
    server = create_server(workspace, max_request_mib * 1024 * 1024)
    with listen(host, port) as listener:
        url = url_of(listener)
        say(
            f"Serving {workspace.location} at {url}",
            f"Sign in as operator: {url}/#token={server.authenticator.sign_in(os_user())}",
        )
        if not listener.getsockname()[0].startswith(("127.", "::1")):
            tell("Other machines can reach this port. Put TLS in front, or tokens travel in clear.")
        sys.stdout.flush()
        # uvicorn passes the signal on once it has stopped. Exiting closes the workspace cleanly.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        web_server(server).run([listener])
