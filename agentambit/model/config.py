"""The contents of `ambit.yaml`, as frozen values. `agentambit.config` reads and edits the file."""

from __future__ import annotations

from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Annotated, Any
from urllib.parse import unquote

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from agentambit.errors import InvalidInput, suggestion
from agentambit.model.names import DEFAULT

FILE_NAME = "ambit.yaml"

Name = Annotated[str, Meta(min_length=1, max_length=256)]
Seconds = Annotated[float, Meta(ge=0, le=3_153_600_000)]
Hour = Annotated[int, Meta(ge=0, le=23)]
Days = Annotated[float, Meta(gt=0, le=36_500)]


class Sharing(StrEnum):
    """A namespace's `policy`: one value per key for everyone, or one for each scope."""

    SHARED = "shared"
    ISOLATED = "isolated"


class NamespaceKind(StrEnum):
    """What a namespace holds. From `state` on, it is closed to models' tools by default."""

    MEMORY = "memory"
    STORE = "store"
    """An app's own store. Models' tools reach it only where the app names it for them."""
    STATE = "state"
    """What a framework or a layer saves for itself, such as conversations."""
    OWNERS = "owners"
    """Which scope owns each row or thread. The claims are digests, and outlast an erasure."""
    ROOM = "room"
    """Records that several parties add to, and that none may rewrite."""


class Dimension(StrEnum):
    """What a scope can be divided by, in the order that scopes spell them."""

    PROJECT = "project"
    USER = "user"
    AGENT = "agent"
    SESSION = "session"


class OnContention(StrEnum):
    EMIT = "emit"
    BLOCK = "block"
    LOG = "log"
    HOLD = "hold"


class OnContestedRead(StrEnum):
    NOTIFY = "notify"
    BLOCK = "block"


class OnBleed(StrEnum):
    EMIT = "emit"
    BLOCK = "block"
    LOG = "log"
    OBSERVE = "observe"


class OnSpill(StrEnum):
    EMIT = "emit"
    BLOCK = "block"


class OnExpire(StrEnum):
    ARCHIVE = "archive"
    DELETE = "delete"


class Compare(StrEnum):
    """What can disagree: the values of one key, or also any two statements of a scope."""

    VALUE = "value"
    MEANING = "meaning"


class Backend(StrEnum):
    FILE = "file"
    SQLITE = "sqlite"
    POSTGRES = "postgres"


class Durability(StrEnum):
    POWER = "power"
    PROCESS = "process"


class Permissions(StrEnum):
    OWNER = "owner"
    INHERIT = "inherit"


class KeyRule(Struct, frozen=True, omit_defaults=True):
    """Options for the keys that match a glob pattern. Those left out are the namespace's."""

    pattern: str = ""
    contention_window_sec: Seconds | None = None
    on_contention: OnContention | None = None
    trust_informed_writes: bool | None = None
    require_read: bool | None = None
    on_contested_read: OnContestedRead | None = None
    on_bleed: OnBleed | None = None
    on_spill: OnSpill | None = None
    on_expire: OnExpire | None = None
    merge: bool | None = None
    compare: Compare | None = None

    @property
    def options(self) -> dict[str, Any]:
        """The options that it sets."""
        return {k: v for k, v in asdict(self).items() if v is not None and k != "pattern"}

    def matches(self, key: str) -> bool:
        """Whether the pattern matches a `key`, as it is or with its %-escapes undone."""
        return fnmatchcase(key, self.pattern) or fnmatchcase(unquote(key), self.pattern)


class Rule(Struct, frozen=True, cache_hash=True):
    """The options of one namespace."""

    policy: Sharing
    agents: tuple[Name, ...] | None = None
    contention_window_sec: Seconds = 300
    on_contention: OnContention = OnContention.EMIT
    trust_informed_writes: bool = False
    require_read: bool = False
    on_contested_read: OnContestedRead = OnContestedRead.NOTIFY
    scope_by: tuple[Dimension, ...] = (Dimension.AGENT,)
    across_projects: bool = False
    default_project: Name | None = None
    default_user: Name | None = None
    on_bleed: OnBleed = OnBleed.EMIT
    on_spill: OnSpill | None = None
    retention_days: Days | None = None
    on_expire: OnExpire | None = None
    model_tools: bool | None = None
    kind: NamespaceKind | None = None
    keys: tuple[KeyRule, ...] = ()
    keep_versions: Annotated[int, Meta(ge=1, le=1_000_000_000)] | None = None
    merge: bool = False
    compare: Compare | None = None

    def for_key(self, key: str) -> Rule:
        """The options for one `key`."""
        for each in self.keys:
            if each.matches(key):
                return replace(self, keys=(), **each.options)
        return self

    @property
    def compares_meaning(self) -> bool:
        """Whether any of its keys has `compare: meaning`."""
        return self.compare is Compare.MEANING or (
            bool(self.keys) and any(each.compare is Compare.MEANING for each in self.keys)
        )

    def admits(self, agent_id: str) -> bool:
        """Whether that agent is a member."""
        return self.agents is None or agent_id in self.agents

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        """The ids that tell this namespace's scopes apart."""
        if self.policy is Sharing.SHARED:
            return ()
        implied = () if self.across_projects else (Dimension.PROJECT,)
        return tuple(by for by in Dimension if by in self.scope_by or by in implied)


THREAD_NOTE = "thread"
"""The only field of an entry that stands for a conversation in a wrapped store."""
OWNER_NOTE = "Ambit keeps the owner of a record here."
"""The value of each claim in a namespace of kind `owners`. The facts are its annotations."""
DEFAULT_OPTIONS: dict[str, Any] = {
    "policy": "isolated",
    "scope_by": ["project", "user"],
    "default_project": DEFAULT,
    "default_user": DEFAULT,
    "trust_informed_writes": True,
}
"""For a namespace that is declared on first use: teammates share, projects and users do not."""
ISOLATION_OPTIONS = ("scope_by", "across_projects", "on_bleed", "on_spill")


class Storage(Struct, frozen=True):
    """The `storage` section: where and how the data is kept."""

    backend: Backend = Backend.FILE
    data_dir: str = ".ambit"
    db_path: str | None = None
    dsn: str | None = None
    durability: Durability = Durability.POWER
    permissions: Permissions = Permissions.OWNER
    lock_timeout_sec: Seconds = 30
    retention_days: Days | None = None
    on_expire: OnExpire = OnExpire.ARCHIVE
    audit_retention_days: Days | None = None


class ViolationFiles(Struct, frozen=True):
    output_dir: str | None = None
    illuminator_compatible: bool = False


class Schedule(Struct, frozen=True):
    """When `ambit serve` runs its daily jobs."""

    enabled: bool = True
    sleep_hour: Hour = 3
    briefing_hour: Hour = 7
    timezone: str = "UTC"
    owner: Name | None = None


class Webhook(Struct, frozen=True):
    url: str
    secret_env: Name
    """The environment variable that holds the signing secret, which stays out of this file."""
    include_values: bool = False


class Peer(Struct, frozen=True):
    """Another workspace that `--federated` asks."""

    workspace: str
    token_env: Name | None = None


class Illuminator(Struct, frozen=True):
    traces_dir: str | None = None
    verdicts_dir: str | None = None


class Config(Struct, frozen=True):
    """One `ambit.yaml`. Each rule already holds what it inherits."""

    workspace: str | None = None
    storage: Storage = Storage()
    namespaces: dict[str, Rule] = {}
    violations: ViolationFiles = ViolationFiles()
    webhooks: dict[str, Webhook] = {}
    illuminator: Illuminator = Illuminator()
    federation: dict[str, Peer] = {}
    schedule: Schedule = Schedule()

    def rule(self, namespace: str) -> Rule:
        try:
            return self.namespaces[namespace]
        except KeyError:
            hint = suggestion(str(namespace), self.namespaces)
            raise InvalidInput(f"namespace {namespace!r:.80} is not declared{hint}") from None
