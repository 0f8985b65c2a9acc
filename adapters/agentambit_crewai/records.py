"""A CrewAI record as an Ambit entry: what it says is the value, and its scores are annotations."""

from __future__ import annotations

import base64
import logging
import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
import numpy as np
from crewai.memory.types import MemoryRecord
from msgspec import Meta, Struct
from numpy.typing import NDArray

from agentambit import Entry, InvalidInput
from agentambit.adapting import GROUP

log = logging.getLogger("agentambit")

Vector = NDArray[np.float32]
NOTICE = "AMBIT NOTICE"
"""The metadata key under which a recalled copy carries a notice. CrewAI puts it in the prompt."""
_PACKED = np.dtype("<f4")


class Value(Struct, omit_defaults=True):
    content: str
    scope: str
    created_at: datetime
    categories: list[str] = []
    metadata: dict[str, Any] = {}
    source: str | None = None
    private: bool = False


class Link(Struct, frozen=True):
    """To the version of a similar memory, in a workspace from before `compare: meaning`."""

    version: int
    contested: bool


class Notes(Struct, omit_defaults=True):
    importance: Annotated[float, Meta(ge=0, le=1)] = 0.5
    last_accessed: datetime | None = None
    vector: bytes = b""
    similar: dict[str, Link] = {}
    crew: str | None = None
    """The crew that saved it, since crews can share a folder."""
    group: str | bool | None = msgspec.field(default=None, name=GROUP)
    """The folder within which it is compared, or False for none."""
    placed: bool = False
    """Whether a `Memory` named that folder."""


class Stored(Struct):
    """An entry that holds a record."""

    entry: Entry
    value: Value
    notes: Notes

    @property
    def vector(self) -> Vector:
        packed = self.notes.vector
        return np.frombuffer(packed, _PACKED, len(packed) // _PACKED.itemsize)

    def record(self) -> MemoryRecord:
        value, notes = self.value, self.notes
        return MemoryRecord.model_construct(
            id=self.entry.key,
            importance=notes.importance,
            last_accessed=notes.last_accessed or value.created_at,
            embedding=self.vector.tolist() or None,
            **msgspec.structs.asdict(value),
        )


def parse(entry: Entry) -> Stored | None:
    try:
        value, notes = (
            msgspec.convert(entry.value, Value),
            msgspec.convert(entry.annotations, Notes),
        )
    except msgspec.ValidationError as error:
        log.warning("%r is not a CrewAI memory, and is left out: %s", entry.path, error)
        return None
    value.created_at = naive_utc(value.created_at)
    return Stored(entry, value, notes)


def value_of(record: MemoryRecord) -> dict[str, Any]:
    optional = {
        "categories": list(record.categories),
        "metadata": {name: item for name, item in record.metadata.items() if name != NOTICE},
        "source": record.source,
        "private": record.private,
    }
    return {
        "content": record.content,
        "scope": record.scope,
        "created_at": naive_utc(record.created_at).isoformat(),
        **{name: item for name, item in optional.items() if item},
    }


def notes_of(record: MemoryRecord, vector: Vector) -> dict[str, Any]:
    if not 0 <= record.importance <= 1:  # `Memory.update` does not check
        raise InvalidInput(f"importance must lie between 0 and 1, not {record.importance}")
    return {
        "importance": record.importance,
        "last_accessed": naive_utc(record.last_accessed).isoformat(),
        "vector": packed(vector),
        **({GROUP: False} if record.private else {}),
    }


def packed(vector: Vector) -> str:
    return base64.b64encode(vector.tobytes()).decode()


def vector_of(embedding: Sequence[float] | None) -> Vector:
    numbers = () if embedding is None else embedding
    with suppress(struct.error, OverflowError):
        # Several times as fast as handing numpy the list.
        vector = np.frombuffer(struct.pack(f"<{len(numbers)}f", *numbers), _PACKED)
        if np.isfinite(vector).all():
            return vector
    raise InvalidInput("an embedding must be a flat list of finite numbers")


def naive_utc(time: datetime) -> datetime:
    """CrewAI subtracts times from a naive `utcnow()`, so one with a zone would crash recall."""
    return time if time.tzinfo is None else time.astimezone(UTC).replace(tzinfo=None)


# CrewAI calls a record's place in its tree a scope. Here it is a folder: a scope is Ambit's.


def folder(path: str | None) -> str:
    """The form `/a/b/`, in which a prefix can only match whole names."""
    return "/" + "".join(f"{name}/" for name in (path or "").split("/") if name)


def as_path(place: str) -> str:
    return place.rstrip("/") or "/"


def team_folder(place: str) -> str:
    """`memory=True` files an agent's memories in `<crew>/agent/<role>/`, and recalls `<crew>/`."""
    return re.sub(r"(?s)(?<=/)agent/.+", "", place)
