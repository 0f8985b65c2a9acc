"""What a store keeps for each key: a record, and the versions that led to it."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from operator import attrgetter
from typing import NamedTuple, cast

from msgspec import Struct
from msgspec.structs import replace

from agentambit.errors import InvalidInput
from agentambit.model.names import RESERVED, Scope, check_name, split_path
from agentambit.model.positions import Position
from agentambit.model.values import NOTHING, NULL, Json

ERASED = "erased"


class Kind(StrEnum):
    """How a version was written."""

    SET = "set"
    APPEND = "append"
    RESOLVE = "resolve"
    DELETE = "delete"


class View(StrEnum):
    """Which versions of a record a read asks for."""

    VALUE = "value"
    ITEMS = "items"
    HISTORY = "history"


class Address(NamedTuple):
    """Where one record lives."""

    namespace: str
    scope: Scope
    key: str

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.key}"


Ids = tuple[str, str | None, str | None, str | None, str | None]
ID_NAMES = "agent_id", "session_id", "project_id", "user_id", "branch"


class Identity(Struct, frozen=True, omit_defaults=True):
    """Who acted. Two handles are the same writer exactly when all five ids are equal."""

    agent_id: str
    session_id: str | None = None
    project_id: str | None = None
    user_id: str | None = None
    branch: str | None = None

    ids = cast("Ids", property(attrgetter(*ID_NAMES)))


class Origin(Struct, frozen=True, array_like=True, gc=False):
    """A version that another is a copy of, and the project and user that it was written for."""

    version: int
    project_id: str | None
    user_id: str | None


class Version(Identity, frozen=True, kw_only=True, gc=False):
    """One write to a key. A log's items are its versions."""

    version: int
    written_at: datetime
    value: Json = NOTHING
    kind: Kind = Kind.SET
    reason: str | None = None
    spooled_at: datetime | None = None
    position: Position | None = None
    """Where in a run it was written, if an adapter knew."""
    built_on: int | None = None
    """The version that its writer had last read."""
    own_copy: Json = NOTHING
    """If the value has changes that its writer has not seen, a patch that takes them out."""
    origins: tuple[Origin, ...] = ()
    """If it copies earlier versions, as a resolve may, those. It is erased with any of them."""
    retracted: str | None = None
    """The id of the retraction that has taken it back."""
    restores: str | None = None
    """The id of the retraction that wrote it."""

    @property
    def erased(self) -> bool:
        return self.reason == ERASED and self.value in (NOTHING, NULL)

    @property
    def as_origins(self) -> tuple[Origin, ...]:
        """The `origins` of a copy of this version."""
        return self.origins or (Origin(self.version, self.project_id, self.user_id),)


class Remark(Struct, frozen=True, omit_defaults=True):
    """Says that an agent replaced what a teammate wrote, after seeing it. Neither has a value."""

    by: Version
    replaced: Version
    parts: tuple[tuple[str, str, str], ...]
    """For each: an excerpt of what it was, then the fingerprint and an excerpt of what it is."""
    more: int = 0
    """How many further parts were replaced."""


class Side(Struct, frozen=True, omit_defaults=True):
    """One of two statements that contradict each other."""

    key: str
    statement: str
    """Its fingerprint. If empty, it is the whole value of the version `by`."""
    by: Version
    """The write that added it, without its value."""
    text: str = ""
    """Filled in for a reader, and never stored."""


class Contradiction(Struct, frozen=True, omit_defaults=True):
    """Says that two statements of a scope contradict each other. Both their records hold it."""

    id: str
    """Its violation's, if it is disputed."""
    earlier: Side
    later: Side
    disputed: bool = False
    """False if it is only a remark."""

    @property
    def unjudged(self) -> bool:
        """Whether the two values are only known to be similar."""
        return not self.later.statement

    @property
    def places(self) -> frozenset[tuple[str, str]]:
        return frozenset((side.key, side.statement) for side in (self.earlier, self.later))


class Suspicion(Struct, frozen=True, omit_defaults=True):
    """Says that a value was written after reading a version which has been retracted since."""

    retraction: str
    """The retraction's id."""
    pieces: tuple[str, ...] = ()
    """Fingerprints of what it is about. With none, that is the whole value."""
    quotes: bool = False
    """Those pieces are the retracted version's own, and could not be taken out."""
    source: str | None = None
    """The retracted version's path, if it is in the same scope."""
    reason: str | None = None
    """Filled in for a reader, and never stored."""


class Annotator(Struct, frozen=True, array_like=True, gc=False):
    """For which project and user an annotation was made."""

    name: str
    project_id: str | None
    user_id: str | None


class LastWrite(Struct, frozen=True, array_like=True, gc=False):
    """The version that a writer made last. Under `merge` it is the base of that writer's next."""

    writer: str
    """A digest of its ids."""
    version: int
    seen: int
    """The version that it had read. Once it reads another, that is its base."""
    position: Position | None = None


class Record(Struct, frozen=True, omit_defaults=True, gc=False):
    """A key's present state within one scope."""

    address: Address
    head: Version
    created_at: datetime
    earlier_claims: tuple[Version, ...] = ()
    """Other writers' latest writes. One that agrees with the head leaves its value out."""
    cleared: int = 0
    """The version of the last delete or expiry; a log's items come after it."""
    expires_at: datetime | None = None
    annotations: Json = NOTHING
    pending: tuple[str, ...] = ()
    """Ids of the held writes that wait for a person."""
    retired: bool = False
    """Swept or erased. Only the version number is left, so that numbering never restarts."""
    left_open: bool = False
    """The head is no side in the dispute: it changed other parts than those in dispute."""
    remarks: tuple[Remark, ...] = ()
    mixed_from: int = 0
    """If the value keeps parts by earlier writers, the version that those go back to."""
    kept_from: int = 0
    """The oldest version that is still stored, once `keep_versions` has trimmed the history."""
    annotators: tuple[Annotator, ...] = ()
    """Whose the annotations are, where the scope does not say."""
    expired_by: datetime | None = None
    """When a reader found it expired. A clock that steps back is not believed for this record."""
    contradictions: tuple[Contradiction, ...] = ()
    """Some may have ended since they were found."""
    last_writes: tuple[LastWrite, ...] = ()
    """Kept only under `merge`."""
    restated_from: int = 0
    """If the latest writes only repeated claims in a dispute, the version before them."""
    suspicions: tuple[Suspicion, ...] = ()

    @property
    def claims(self) -> tuple[Version, ...]:
        """Every standing claim with its value, oldest first."""
        head = self.head
        if not head.value:
            return ()
        earlier = (c if c.value else replace(c, value=head.value) for c in self.earlier_claims)
        return (*earlier, head)

    @property
    def sides(self) -> tuple[Version, ...]:
        """The claims that a dispute is between."""
        return self.earlier_claims if self.left_open else self.claims

    @property
    def retouched(self) -> bool:
        """Whether a retraction has left anything that a reader must be shown or spared."""
        return bool(self.suspicions or self.head.restores)

    @property
    def disputed(self) -> bool:
        return bool(self.earlier_claims) and any(claim.value for claim in self.earlier_claims)

    @property
    def contended(self) -> bool:
        """Whether it is disputed, or is one side of a contradiction that is more than a remark."""
        if not (self.earlier_claims or self.contradictions):
            return False
        return self.disputed or any(each.disputed for each in self.contradictions)


class Archived(Struct, frozen=True):
    """An expired entry with its versions, oldest first. A long history takes several of these."""

    record: Record
    versions: tuple[Version, ...]
    archived_at: datetime


class Subject(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Whose values to erase. All that is given must match."""

    path: str | None = None
    user_id: str | None = None
    project_id: str | None = None

    def __post_init__(self) -> None:
        if self.path is self.user_id is self.project_id is None:
            raise InvalidInput("name what to erase: a path, a user or a project")
        if self.path is not None and split_path(self.path)[0].startswith(RESERVED):
            raise InvalidInput("Ambit's own state cannot be erased by path")
        for name in ("user_id", "project_id"):
            if (given := getattr(self, name)) is not None:
                check_name(name, given)


class Problem(Struct, frozen=True):
    """A fault that `check` found. If it is not `damage`, the data still reads correctly."""

    where: str
    what: str
    damage: bool = True
