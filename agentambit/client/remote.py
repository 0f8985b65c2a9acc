"""The client of `ambit serve`: a runner whose engine is at the other end of HTTP."""

from __future__ import annotations

import ipaddress
import ssl
import time
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from agentambit._util import forks, tracing
from agentambit.client import wire
from agentambit.engine.context import notify
from agentambit.errors import (
    MAY_HAVE_LANDED,
    AmbitError,
    Damaged,
    InvalidInput,
    Unavailable,
    missing_extra,
)
from agentambit.model import Violation
from agentambit.model import requests as ask
from agentambit.model.names import new_id
from agentambit.model.requests import Answer, Failure, Request
from agentambit.model.values import printable

try:
    import httpx
except ImportError:
    raise InvalidInput(missing_extra("server", "opening a workspace by URL")) from None

TIMEOUT_SEC = 40.0
"""Longer than a store waits for its lock, so that the server gives up first and says why."""
_CONNECT_SEC = 5.0
_UNHURRIED = (ask.Sweep, ask.DropEvents, ask.Check, ask.Erase, ask.Retract, ask.UndoRetraction)
_REPEATABLE = (ask.Commit, ask.Read, ask.Listing)
_RETRY_PAUSES_SEC = (0.0, 0.1)
_LOST_IN_TRANSIT = (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_REFUSALS = (400, 401, 403, 413)


class Remote:
    """A runner that sends requests to `ambit serve`.

    It is safe across threads and after `fork`. Opening checks the address and the token.
    """

    def __init__(self, url: str, token: str | None, timeout_sec: float = TIMEOUT_SEC):
        self.location = url.rstrip("/")
        self.listeners: list[Callable[[Violation], object]] = []
        self._url = _endpoint(self.location)
        self._headers = {"Authorization": _bearer(token), "Content-Type": "application/json"}
        self._timeout = httpx.Timeout(timeout_sec, connect=min(timeout_sec, _CONNECT_SEC))
        self._client = self._connect()
        forks.watch(self)
        try:
            self.run(ask.Now())
        except AmbitError:
            self.close()
            raise

    def _connect(self) -> httpx.Client:
        return httpx.Client(
            headers=self._headers,
            # Loading the trusted certificates is slow, and plain HTTP needs none.
            verify=self._url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # A proxy named by the environment would get the token, and has another loopback.
            trust_env=not _is_loopback(self._url.host),
        )

    def after_fork(self) -> None:
        if not self._client.is_closed:
            self._client = self._connect()

    def close(self) -> None:
        self._client.close()

    def run(self, request: Request[Answer]) -> Answer:
        response = self._send(request)
        if response.status_code != 200:
            raise self._failure(request, response)
        try:
            reply = wire.reply_decoder(type(request)).decode(response.content)
        except (msgspec.MsgspecError, UnicodeError):
            raise _lost(request, f"{self.location} did not answer as `ambit serve` does") from None
        if reply.violations:
            notify(self.listeners, reply.violations)
        answer: Answer = reply.answer
        return answer

    def _send(self, request: Request[Any]) -> httpx.Response:
        if isinstance(request, ask.Commit) and request.id is None:
            request = replace(request, id=new_id())
        body = wire.encode_request(request)
        headers = {tracing.HEADER: trace} if (trace := tracing.trace_id()) else None
        timeout = self._timeout
        if isinstance(request, _UNHURRIED):
            timeout = httpx.Timeout(None, connect=timeout.connect)
        pauses = list(_RETRY_PAUSES_SEC) if isinstance(request, _REPEATABLE) else []
        sent = False
        while True:
            try:
                response = self._client.post(
                    self._url, content=body, headers=headers, timeout=timeout
                )
            except (httpx.HTTPError, OSError) as error:
                sent = sent or not isinstance(error, _NEVER_SENT)
                if not (pauses and isinstance(error, _LOST_IN_TRANSIT)):
                    why = f"cannot reach {self.location}: {str(error) or type(error).__name__}"
                    raise _lost(request, why) if sent else Unavailable(why) from None
                time.sleep(pauses.pop(0))
            except RuntimeError:
                if not self._client.is_closed:
                    raise
                why = f"the workspace at {self.location} has been closed"
                raise _lost(request, why) if sent else Unavailable(why) from None
            else:
                if sent and response.status_code != 200:  # this says nothing of the first try
                    raise _lost(request, str(self._failure(request, response)))
                return response

    def _failure(self, request: Request[Any], response: httpx.Response) -> AmbitError:
        status = response.status_code
        try:
            failure = msgspec.json.decode(response.content, type=Failure)
        except (msgspec.MsgspecError, UnicodeError):  # a proxy's own page
            failure = Failure("", f"{self.location} answered {status} {response.reason_phrase}")
        message = printable(failure.message)
        if status in _REFUSALS:
            return InvalidInput(message)
        if failure.error == Damaged.__name__:
            return Damaged(message)
        from_store = (
            failure.error == Unavailable.__name__
        )  # which says itself if it may have landed
        return Unavailable(message) if from_store else _lost(request, message)


def _lost(request: Request[Any], why: str) -> Unavailable:
    """The error for a request that may have reached the engine, and whose answer was lost."""
    changes = isinstance(request, wire.CHANGES) and MAY_HAVE_LANDED not in why
    return Unavailable(f"{why}; {MAY_HAVE_LANDED}" if changes else why)


def _endpoint(location: str) -> httpx.URL:
    try:
        url = httpx.URL(location + wire.PATH)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise InvalidInput(f"the workspace's URL is not valid: {error}") from None
    if not url.host or url.userinfo or url.query or url.fragment or (url.port or 0) > 65_535:
        raise InvalidInput("a workspace's URL is written http://host:port, with the token apart")
    return url


def _bearer(token: str | None) -> str:
    token = (token or "").strip()
    if not token:
        raise InvalidInput("a served workspace needs a token: pass token= or set AMBIT_TOKEN")
    if not (token.isascii() and token.isprintable()):
        raise InvalidInput("the token holds characters that no token has")
    return f"Bearer {token}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
