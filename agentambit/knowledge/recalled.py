"""What a recall found, and the same in words for a model."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from agentambit.knowledge.facts import Entity, Episode, Relation
from agentambit.model.values import encode, quote

_PROPERTIES_SHOWN = 40
_LONGEST_QUOTE = 2000


class Recalled(Struct, frozen=True):
    """The entities, relations and episodes that a recall found, best first.

    It is falsy when nothing was found, and `str()` gives text for a prompt.
    """

    entities: list[Entity] = []
    relations: list[Relation] = []
    episodes: list[Episode] = []
    withheld: list[str] = []
    """Disputed keys left out under `on_contested_read: block`."""
    more: bool = False
    """Whether a higher limit or a narrower query would find something else."""

    def __bool__(self) -> bool:
        return bool(self.entities or self.episodes)

    @property
    def notice(self) -> str | None:
        """The disputes, contradictions and pending changes among what was found."""
        notices = [notice for entity in self.entities for notice in entity.notices]
        notices += [episode.notice for episode in self.episodes if episode.notice]
        return "\n".join(dict.fromkeys(notices)) or None

    def __str__(self) -> str:
        return "\n".join(self._lines()) or "Nothing is known about that."

    def _lines(self) -> Iterator[str]:
        """Stored text is quoted, so that none of it can pass for a line of its own."""
        if self.entities:
            yield "Entities:"
            yield from map(_entity_line, self.entities)
        if self.relations:
            yield "Relations:"
        for each in self.relations:
            yield f"- {quote(each.source, 240)} {quote(each.type)} {quote(each.target, 240)}"
        if self.episodes:
            yield "Episodes:"
        for episode in self.episodes:
            when, who = f"{episode.timestamp:%Y-%m-%d %H:%M} UTC", quote(episode.agent_id, 80)
            yield f"- {quote(episode.text, _LONGEST_QUOTE)} ({when}, by {who})"
        if self.more:
            yield "(There is more: ask a narrower question.)"
        if self.notice:
            yield self.notice


def _entity_line(entity: Entity) -> str:
    kind = {} if entity.kind is None else {"kind": entity.kind}
    known = list((kind | entity.properties).items())
    shown = [
        f"{quote(name)} = {quote(encode(value), _LONGEST_QUOTE)}"
        f"{' (DISPUTED)' if name in entity.disputes else ''}"
        for name, value in known[:_PROPERTIES_SHOWN]
    ]
    if len(known) > len(shown):
        shown.append(f"and {len(known) - len(shown)} more")
    return f"- {quote(entity.name, 240)}{': ' if shown else ''}{', '.join(shown)}"
