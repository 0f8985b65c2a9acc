"""The REST routes for reading and writing entries. Each is one call on an agent's handle."""

from __future__ import annotations

from typing import Annotated, Any

from msgspec import Struct
from starlette.responses import Response

from agentambit.client.agent import Agent
from agentambit.client.entry import Entry
from agentambit.model import Kind, Outcome, Violation
from agentambit.model.requests import Write
from agentambit.model.values import quote
from agentambit.server.authentication import Ids
from agentambit.server.endpoints import Access, Call
from agentambit.server.failures import NotFound, json_response
from agentambit.server.routing import Server

IDEMPOTENCY_KEY = "Idempotency-Key"


def add_to(server: Server) -> None:
    for method, path, handler in [
        ("GET", "/entries/{namespace}/{key:rest}", read_entry),
        ("PUT", "/entries/{namespace}/{key:rest}", set_entry),
        ("DELETE", "/entries/{namespace}/{key:rest}", delete_entry),
        ("GET", "/entries/{namespace}", list_keys),
        ("GET", "/history/{namespace}/{key:rest}", read_history),
        ("POST", "/logs/{namespace}/{key:rest}", append_item),
        ("GET", "/logs/{namespace}/{key:rest}", read_items),
        ("POST", "/resolve/{namespace}/{key:rest}", resolve_dispute),
    ]:
        server.route(method, path, handler, Access.AGENT)  # type: ignore[arg-type]


class KeysQuery(Ids):
    prefix: str = ""


class ItemsQuery(Ids):
    after: int = 0


class DeleteQuery(Ids):
    expected_version: int | None = None


class NewItem(Struct, forbid_unknown_fields=True):
    value: Any
    expected_version: int | None = None


class NewValue(NewItem):
    ttl_sec: float | None = None


class Resolution(NewItem):
    reason: str = ""


class WriteResult(Struct):
    """The outcome of a write.

    `version` is null when nothing landed: the write is held, or there was nothing to delete.
    """

    outcome: Outcome | None
    version: int | None
    violation: Violation | None
    approval_id: str | None
    merged: bool


Wrote = Annotated[Response, WriteResult]


def read_entry(call: Call, namespace: str, key: str, query: Ids) -> Entry:
    """Read a value, with its author and any dispute. Put `notice` in front of the model."""
    path = f"{namespace}/{key}"
    entry = call.bearer.agent(query).read(path)
    if entry is None:
        raise NotFound(f"nothing is stored at {quote(path)}")
    return entry


def read_history(call: Call, namespace: str, key: str, query: Ids) -> list[Entry]:
    """Read every version of a key, newest first."""
    return call.bearer.agent(query).history(f"{namespace}/{key}")


def read_items(call: Call, namespace: str, key: str, query: ItemsQuery) -> list[Entry]:
    """Read a log's items after a version, oldest first."""
    return call.bearer.agent(query).items(f"{namespace}/{key}", query.after)


def list_keys(call: Call, namespace: str, query: KeysQuery) -> list[str]:
    """List the keys of the caller's own scope."""
    return call.bearer.agent(query).keys(namespace, query.prefix)


def set_entry(call: Call, namespace: str, key: str, query: Ids, body: NewValue) -> Wrote:
    """Store a value. With `expected_version` 0, the key must not exist."""
    agent = call.bearer.agent(query)
    path = f"{namespace}/{key}"
    write = agent.stage(path, body.value, Kind.SET, body.expected_version, body.ttl_sec)
    return _commit(call, agent, write)


def delete_entry(call: Call, namespace: str, key: str, query: DeleteQuery) -> Wrote:
    """Remove a value. Its history stays."""
    agent = call.bearer.agent(query)
    write = agent.stage(f"{namespace}/{key}", None, Kind.DELETE, query.expected_version)
    return _commit(call, agent, write)


def append_item(call: Call, namespace: str, key: str, query: Ids, body: NewItem) -> Wrote:
    """Add an item to a log."""
    agent = call.bearer.agent(query)
    path = f"{namespace}/{key}"
    write = agent.stage(path, body.value, Kind.APPEND, body.expected_version, keep_ttl=True)
    return _commit(call, agent, write)


def resolve_dispute(call: Call, namespace: str, key: str, query: Ids, body: Resolution) -> Wrote:
    """Settle a dispute with this value."""
    agent = call.bearer.agent(query)
    path, version = f"{namespace}/{key}", body.expected_version
    write = agent.stage(path, body.value, Kind.RESOLVE, version, keep_ttl=True, reason=body.reason)
    return _commit(call, agent, write)


def _commit(call: Call, agent: Agent, write: Write) -> Response:
    (receipt,) = agent.commit([write], call.request.headers.get(IDEMPOTENCY_KEY))
    result = WriteResult(
        receipt.outcome, receipt.version, receipt.violation, receipt.approval_id, receipt.merged
    )
    return json_response(result, 202 if receipt.outcome is Outcome.HELD else 200)
