"""The knowledge tools that models get, defined once. The graph is in the toolbox's namespace."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from agentambit import InvalidInput
from agentambit.knowledge.graph import Knowledge, Saved
from agentambit.model.values import quote
from agentambit.tools import Tool, Toolbox, outcome_of
from agentambit.tools.schemas import FIRST_ONLY
from agentambit.tools.values import IsJson, Value, meant

NAMESPACE = "knowledge"
"""Where the graph is, unless the host names a namespace."""

Name = Annotated[str, Meta(description="An entity's name, such as 'Acme Logistics'.")]


class Property(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(description="Such as 'city'.")]
    value: Value
    is_json: IsJson = False


def _graph(box: Toolbox) -> Knowledge:
    namespace = box.namespace or NAMESPACE
    # It is state, since writing its keys directly would break its index.
    box.provide(namespace, kind="state", compare="meaning")
    return Knowledge(box.agent, namespace)


def _outcome(saved: Saved, done: str) -> str:
    flagged = [outcome_of(each, path) for path, each in saved.receipts.items() if each.violation]
    return "\n".join([done, *flagged] if saved else flagged)


def _by_name(properties: Sequence[Property]) -> dict[str, Any]:
    facts = {each.name: meant(each.value, each.is_json) for each in properties}
    if len(facts) < len(properties):
        raise InvalidInput("`properties` has a name twice: give several values as one JSON list")
    return facts


def store_entity(
    box: Toolbox,
    name: Name,
    kind: Annotated[str, Meta(description="Such as 'person' or 'company'.")] = "",
    properties: Annotated[
        Sequence[Property] | dict[str, Any] | None,
        Meta(description="Facts about it.", extra_json_schema=FIRST_ONLY),
    ] = (),
) -> str:
    """Store a person, company, place or thing, or add facts to one. Its other facts are kept."""
    facts = dict(properties) if isinstance(properties, dict) else _by_name(properties or ())
    if facts.pop("name", name) != name or (kind and facts.get("kind", kind) != kind):
        raise InvalidInput("`properties` gives another name or kind: use a different property")
    kind_given = facts.pop("kind", kind) or None
    return _outcome(_graph(box).store_entity(name, kind_given, **facts), f"Stored {quote(name)}.")


def relate_entities(
    box: Toolbox,
    a: Name,
    type: Annotated[str, Meta(description="What a is or does to b, such as 'SUPPLIES'.")],
    b: Name,
) -> str:
    """Record that one entity has a relation to another. Entities that are new are created."""
    saved = _graph(box).relate_entities(a, type, b)
    return _outcome(saved, f"Stored that {quote(a)} {quote(type)} {quote(b)}.")


def remember(
    box: Toolbox,
    text: Annotated[str, Meta(description="What happened or was said, in a sentence or two.")],
    about: Annotated[Sequence[str], Meta(description="The names of the entities involved.")] = (),
    importance: Annotated[
        float, Meta(ge=0, le=1, description="From 0, trivia, to 1. From 0.8 up it never fades.")
    ] = 0.5,
) -> str:
    """Record an episode: something that happened, with the time."""
    return _outcome(_graph(box).remember(text, about, importance), "Remembered.")


def recall(box: Toolbox, query: Annotated[str, Meta(description="A name, or a few words.")]) -> str:
    """Look up entities, their relations and episodes. The result says where agents disagree."""
    return str(_graph(box).recall(query))


def request_approval(
    box: Toolbox,
    text: Annotated[str, Meta(description="Exactly what you want to do, with any draft in full.")],
) -> str:
    """Ask a person to approve an action, such as sending an email. Do not act until they have."""
    approval = _graph(box).request_approval(text)
    return f"NOT APPROVED YET: request {approval.id} is waiting for a person. Do not act on it."


KNOWLEDGE_TOOLS = (
    Tool(store_entity),
    Tool(relate_entities),
    Tool(remember),
    Tool(recall),
    Tool(request_approval),
)
