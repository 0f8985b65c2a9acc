"""The keys of a graph. Every look-up is a prefix listing, so none reads the whole graph.

kg/entity/<name>                      {"name": ...}
kg/property/<name>/<property>         the value, so that each property is contended on its own
kg/relation/<source>/<type>/<target>  {"source": ..., "type": ..., "target": ...}
kg/episode/<id>                       {"text": ..., "about": [...], "importance": ...}
kg/index/...                          pointers, each ending in the key that it points at
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable
from datetime import datetime
from urllib.parse import unquote

from agentambit.errors import InvalidInput
from agentambit.names import check_name, digest, new_id

ROOT = "kg/"
ENTITIES = f"{ROOT}entity/"
PROPERTIES = f"{ROOT}property/"
RELATIONS = f"{ROOT}relation/"
EPISODES = f"{ROOT}episode/"
INDEX = f"{ROOT}index/"

MAX_NAME = 240
"""A key has room for four names."""
_POINTS_AT = "/>"
_END_OF_TIME_MS = 16**12 - 1

Slug = str
"""A name as keys spell it: one path segment, without case or extra spaces."""


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("/", "%2F").replace(">", "%3E")


def slug(name: str) -> Slug:
    return _escaped(" ".join(unicodedata.normalize("NFC", name).casefold().split()))


def checked_slug(what: str, name: str) -> Slug:
    check_name(what, name, MAX_NAME)
    check_name(what, spelt := slug(name), MAX_NAME)
    return spelt


def property_key(owner: Slug, name: str) -> str:
    check_name("a property's name", name, MAX_NAME)
    if len(spelt := _escaped(name)) > MAX_NAME:
        raise InvalidInput(f"the property's name {name!r:.40} is too long")
    return f"{PROPERTIES}{owner}/{spelt}"


def last_name(key: str) -> str:
    """The name that a key ends in, such as a property's."""
    return unquote(key.rpartition("/")[2])


def owner_of(key: str) -> Slug:
    """The entity that an entity's or a property's key belongs to."""
    return key.split("/")[2]


def relation_key(source: Slug, kind: Slug, target: Slug) -> str:
    return f"{RELATIONS}{source}/{kind}/{target}"


def ends_of(relation: str) -> tuple[Slug, Slug]:
    parts = relation.split("/")
    return parts[2], parts[-1]


def episode_key(now: datetime) -> str:
    """Newer episodes sort first."""
    countdown = _END_OF_TIME_MS - int(now.timestamp() * 1000)
    return f"{EPISODES}{countdown:012x}-{digest(new_id())[:12]}"


# Each index is a prefix. Words are hashed, since the audit records keys and must hold no text.


def entities_with(word: str) -> str:
    return f"{INDEX}word/{digest(word)[:12]}/entities/"


def episodes_with(word: str) -> str:
    return f"{INDEX}word/{digest(word)[:12]}/episodes/"


def episodes_about(entity: Slug) -> str:
    return f"{INDEX}about/{entity}/"


def relations_into(entity: Slug) -> str:
    return f"{INDEX}into/{entity}/"


def pointers(indexes: Iterable[str], key: str, importance: float = 1) -> list[str]:
    """The keys that enter `key` in these indexes, where the most important sort first."""
    ending = f"{round((1 - importance) * 999):03}{_POINTS_AT}{key.removeprefix(ROOT)}"
    return [index + ending for index in indexes]


def pointed_at(pointer: str) -> str:
    return ROOT + pointer.rpartition(_POINTS_AT)[2]
