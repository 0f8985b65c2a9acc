"""The server that features add to: routes, static files, background jobs and timings."""

from __future__ import annotations

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    nullcontext,
)
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentambit._util import tracing
from agentambit.client.workspace import Workspace
from agentambit.errors import MAY_HAVE_LANDED, AmbitError, Unavailable
from agentambit.model.config import Backend, NamespaceKind
from agentambit.server.authentication import Authenticator, Bearer, secret_in
from agentambit.server.endpoints import Access, Endpoint
from agentambit.server.failures import Error, Forbidden, error_response, json_response
from agentambit.server.protected_namespaces import OWN_CLAIMS, Allowance

T = TypeVar("T")
log = logging.getLogger("agentambit")

MAX_REQUEST_BYTES = 32 * 1024 * 1024
_THREADS = 40
_POSTGRES_WRITERS = 7
"""Fewer than the store has connections, since a writer keeps its own while it waits."""
_JOB_GRACE_SEC = 5


class Timing(NamedTuple):
    """How long one request took to answer.

    Args:
        method: The HTTP method.
        route: The route's pattern, which never holds a key.
        status: The response's status code.
        seconds: The time until the response was sent.
    """

    method: str
    route: str
    status: int
    seconds: float


class Server:
    """An ASGI app whose routes check tokens. `create_server` builds one with every feature.

    Args:
        workspace: The local workspace to serve.
        max_request_bytes: The largest request body to accept. A larger one gets a 413.
    """

    def __init__(self, workspace: Workspace, max_request_bytes: int = MAX_REQUEST_BYTES) -> None:
        self.workspace = workspace
        self.max_request_bytes = max_request_bytes
        self.allowances: dict[NamespaceKind | None, Allowance] = {NamespaceKind.OWNERS: OWN_CLAIMS}
        """What agents' tokens may write in each protected kind of namespace."""
        self.authenticator = Authenticator(workspace, self.allowances)
        self.endpoints: list[Endpoint] = []
        self.static_paths: set[str] = set()
        self.timers: list[Callable[[Timing], object]] = []
        """Called on the event loop after each request, so they must be quick."""
        self.lifespans: list[Callable[[], AbstractAsyncContextManager[Any]]] = []
        """Entered when the server starts, and left when it stops."""
        self.stopping = threading.Event()
        self._pool = ThreadPoolExecutor(_THREADS, "ambit-request")
        on_postgres = workspace.config.storage.backend is Backend.POSTGRES
        self._writers = ThreadPoolExecutor(
            _POSTGRES_WRITERS if on_postgres else _THREADS, "ambit-write"
        )
        self.app = Starlette(
            lifespan=self._lifespan, exception_handlers={HTTPException: self._no_route}
        )
        self.app.router.redirect_slashes = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.app(scope, receive, send)

    def route(
        self, method: str, path: str, handler: Callable[..., Any], access: Access = Access.OPERATOR
    ) -> None:
        """Add a route, which needs an operator's token unless `access` says otherwise.

        Args:
            method: The HTTP method.
            path: A Starlette pattern. `{name:rest}` matches the remainder of a path.
            handler: A function or coroutine, as `Endpoint` describes. Its docstring goes into
                OpenAPI.
            access: The token that a caller needs.
        """
        endpoint = Endpoint(method, path, handler, access)
        self.endpoints.append(endpoint)
        self.app.routes.append(Route(path, _Guarded(self, endpoint), methods=[method]))

    def static(self, folder: Path, headers: Mapping[str, str] | None = None) -> None:
        """Serve a folder's files without a token, with its `index.html` at `/`.

        Args:
            folder: The folder. Only the files that it holds now get a route.
            headers: Added to each response.
        """
        files = StaticFiles(directory=folder, html=True)

        async def serve(scope: Scope, receive: Receive, send: Send) -> None:
            response = await files.get_response(files.get_path(scope), scope)
            response.headers.update({"Cache-Control": "no-cache", **(headers or {})})
            await response(scope, receive, send)

        async def static_file() -> ASGIApp:
            return serve

        names = [file.relative_to(folder).as_posix() for file in folder.rglob("*.*")]
        for name in [*names, ""] if "index.html" in names else names:
            self.static_paths.add(f"/{name}")
            self.route("GET", f"/{name}", static_file, Access.PUBLIC)

    def every(self, seconds: float, job: Callable[[], object]) -> None:
        """Run a job repeatedly in a thread of its own, starting when the server does.

        Args:
            seconds: The pause after each run.
            job: The work. A failure is logged and the job runs again. A long job should watch
                `stopping`.
        """

        def repeat() -> None:
            while not self.stopping.is_set():
                try:
                    job()
                except AmbitError as error:
                    log.error("a background job failed: %s", error)
                except Exception:
                    log.exception("a background job failed")
                self.stopping.wait(seconds)

        @asynccontextmanager
        async def running() -> AsyncIterator[None]:
            thread = threading.Thread(target=repeat, name="ambit-job", daemon=True)
            thread.start()
            try:
                yield
            finally:
                await self.in_thread(thread.join, _JOB_GRACE_SEC)

        self.lifespans.append(running)

    def in_thread(
        self, function: Callable[..., T], *arguments: Any, writes: bool = False
    ) -> asyncio.Future[T]:
        """Run a blocking function in the thread pool, as a coroutine must to use the workspace.

        Args:
            function: What to call.
            *arguments: Its arguments.
            writes: Use the writers' pool, so that reads go on while it waits for a lock.

        Returns:
            A future of its result.
        """
        pool = self._writers if writes else self._pool
        traced = tracing.in_this_trace(function)
        return asyncio.get_running_loop().run_in_executor(pool, traced, *arguments)

    async def authenticate(self, request: Request) -> Bearer:
        """Find the holder of a request's token.

        Args:
            request: The HTTP request.

        Returns:
            The holder, with the workspace as that token may use it.

        Raises:
            Unauthorized: The token is missing, unknown or revoked.
            Unavailable: The store cannot be reached to look it up.
        """
        secret = secret_in(request.headers.get("authorization", ""))
        return self.authenticator.recall(secret) or await self.in_thread(
            self.authenticator.look_up, secret
        )

    async def _no_route(self, request: Request, error: Exception) -> Response:
        """Answer an unknown route, checking the token first so as not to reveal the routes."""
        assert isinstance(error, HTTPException)
        try:
            await self.authenticate(request)
        except AmbitError as refusal:
            return error_response(refusal, to_operator=False)
        response = json_response(Error("NoRoute", error.detail), error.status_code)
        response.headers.update(error.headers or {})
        return response

    @asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self._pool.shutdown, wait=False)
            stack.callback(self._writers.shutdown, wait=False)
            try:
                for lifespan in self.lifespans:
                    await stack.enter_async_context(lifespan())
                yield
            finally:
                self.stopping.set()


class _Guarded:
    """An endpoint as an ASGI app. It checks the token before it reads the body."""

    def __init__(self, server: Server, endpoint: Endpoint) -> None:
        self._server = server
        self._endpoint = endpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = perf_counter(), 0

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        request = Request(scope, receive)
        with _callers_trace(request):
            try:
                response = await self._respond(request)
            except ClientDisconnect:
                return
            await response(scope, receive, noting_status)
        for timer in self._server.timers:
            timer(Timing(scope["method"], self._endpoint.path, status, perf_counter() - started))

    async def _respond(self, request: Request) -> ASGIApp:
        server, endpoint = self._server, self._endpoint
        bearer, writing = None, False
        try:
            if endpoint.access is not Access.PUBLIC:
                bearer = await server.authenticate(request)
                if endpoint.access is Access.OPERATOR and not bearer.token.operator:
                    raise Forbidden("this needs an operator's token")
            body = await endpoint.read(request, server.max_request_bytes)
            if endpoint.is_async:
                return _sendable(
                    await endpoint.handler(**endpoint.arguments(request, bearer, body))
                )
            writing = endpoint.writes(body)
            return await server.in_thread(self._handle, request, bearer, body, writes=writing)
        except AmbitError as error:
            return error_response(error, bearer is not None and bearer.token.operator)
        except (Exception, asyncio.CancelledError):  # stopping cancels a request, not its thread
            if not writing:
                raise
            log.exception("a write was cut short")
            return error_response(Unavailable(f"the server broke off; {MAY_HAVE_LANDED}"), True)

    def _handle(self, request: Request, bearer: Bearer | None, body: bytes) -> ASGIApp:
        return _sendable(self._endpoint.handler(**self._endpoint.arguments(request, bearer, body)))


def _callers_trace(request: Request) -> AbstractContextManager[None]:
    """Ambit's own client names the trace. Any other may send the W3C's `traceparent`."""
    headers = request.headers
    trace = headers.get(tracing.HEADER) or headers.get("traceparent", "")[3:35]
    return tracing.made_in(trace) if trace else nullcontext()


def _sendable(result: object) -> ASGIApp:
    return result if callable(result) else json_response(result)
