"""Real servers on loopback, in a thread of the test's process."""

import contextlib
import functools
import threading
from typing import NamedTuple

import httpx
from starlette.applications import Starlette

from agentambit import Workspace
from agentambit.server import tokens
from agentambit.server.app import create_server
from agentambit.server.listening import listen, url_of, web_server
from agentambit.server.routing import Server


class Served(NamedTuple):
    url: str
    server: Server
    local: Workspace
    """The workspace behind the server."""
    operator_token: str

    def token(self, agent_id, **options):
        return tokens.create(self.local, agent_id, **options)

    def open(self, token=None):
        return Workspace.open(self.url, token=token or self.operator_token)

    def http(self, token=None):
        """An HTTP client with the operator's token, another, or none if given an empty one."""
        token = self.operator_token if token is None else token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(
            base_url=self.url, headers=headers, trust_env=False, verify=False, timeout=60
        )


@contextlib.contextmanager
def on_a_port(app, port=0):
    listener, web = listen("127.0.0.1", port), web_server(app)
    thread = threading.Thread(target=web.run, args=([listener],), daemon=True)
    url = url_of(listener)
    thread.start()
    try:
        yield url
    finally:
        web.should_exit = True
        thread.join()


@contextlib.contextmanager
def serving(workspace, port=0, server=None):
    """A server of its own, with its background jobs and MCP. Stopping it takes 0.2 seconds."""
    server = server or create_server(workspace)
    with on_a_port(server, port) as url:
        yield Served(url, server, workspace, server.authenticator.sign_in("operator"))


class _Switchboard:
    """One port for the whole run, with each test's server mounted under a path of its own."""

    def __init__(self):
        self.servers = {}
        self._running = on_a_port(self)
        self.url = self._running.__enter__()

    async def __call__(self, scope, receive, send):
        if scope["type"] == "lifespan":
            return await Starlette()(scope, receive, send)
        name = scope["path"].split("/")[1]
        await self.servers[name]({**scope, "root_path": f"/{name}"}, receive, send)


_switchboard = functools.cache(_Switchboard)


@contextlib.contextmanager
def serving_quickly(workspace, server=None):
    """Routes only, with no background jobs and no MCP, at next to no cost."""
    board, server = _switchboard(), server or create_server(workspace)
    name = str(id(server))
    board.servers[name] = server
    try:
        yield Served(
            f"{board.url}/{name}", server, workspace, server.authenticator.sign_in("operator")
        )
    finally:
        del board.servers[name]


@contextlib.contextmanager
def through_a_server(folder, clock, judge=None):
    """A new workspace as an operator reaches it by URL."""
    with (
        Workspace.init(folder, clock=clock, judge=judge) as local,
        serving_quickly(local) as served,
        served.open() as remote,
    ):
        yield remote
