"""The adapter kit. An adapter supplies identity, value conversion and its framework's classes.

Start with `Binding`, which is given a function that says who is calling. On top of it:

`Memory`          keyed memory and logs, in Ambit alone or copied to a `Shelf` that the app has
`Toolset`         `memory_tools` and `knowledge_tools`, given a converter
`PendingNotices`  notices that wait for a model, which `render` puts in a prompt
`StandingNotices` notices that are looked up again for each prompt, until they are settled
`Conversations`   the owners of conversations that the framework stores itself
`ScopeCaches`     an index in memory that follows a scope's changes
`Shadow`          `shadow=True`: the app's store answers, and an `Observer` records the call
`Guard`           all that `wraps=` does, given a `Shelf` that puts, fetches, removes and lists
`Stack`           a list on a log that can pop, such as a chat that can be rewound
`Borrower`        binds a part for each run, with the `Settings` that the run's other parts lend
`Position`        a call's place in its run; `Turns` says which runs the app may have chained
`Internals`       a framework's private names, which fail at the start if one is missing
`off_loop`        the synchronous core from async code; `on_loop` goes the other way

CONTRIBUTING.md builds a small adapter from these.
"""

from agentambit._util.caching import Cache, cached_per
from agentambit._util.event_loop import current_strand, is_off_loop, off_loop, on_loop
from agentambit._util.tracing import on_trace_event
from agentambit.adapting.binding import Binding, owner_of
from agentambit.adapting.bleeds import STRONG, SimilarityBleeds, refuse_foreign
from agentambit.adapting.calls import NO_CALL, CallInfo, IdSource, level
from agentambit.adapting.conversations import Conversations, check_stamp, stamp
from agentambit.adapting.heirs import Heirs, unadopted
from agentambit.adapting.inheriting import InheritedBinding
from agentambit.adapting.internals import Internals
from agentambit.adapting.keys import as_id, joined
from agentambit.adapting.meaning import (
    Screen,
    asserted,
    async_judge,
    notice_without,
    similar_notice,
)
from agentambit.adapting.memory import Memory
from agentambit.adapting.notices import (
    PendingNotices,
    collect_notices,
    require_landed,
    tell,
    withheld_notices,
)
from agentambit.adapting.opening import WorkspaceLike
from agentambit.adapting.owners import Adoption, Ids, Owner, Owners, chosen_ids, is_tag_in, tag_of
from agentambit.adapting.prompts import render
from agentambit.adapting.scanning import Scanner
from agentambit.adapting.scope_cache import ScopeCache, ScopeCaches, ScopeView
from agentambit.adapting.settings import Borrower, Settings
from agentambit.adapting.shadowing.observer import Observer
from agentambit.adapting.shadowing.shadow import Shadow, is_observing, shadow_of
from agentambit.adapting.shadowing.switch import hooks_in_shadow, in_shadow, shadows
from agentambit.adapting.shadowing.threads import ThreadObserver
from agentambit.adapting.stacks import Stack
from agentambit.adapting.standing import StandingNotices
from agentambit.adapting.toolsets import BoundTool, Toolset
from agentambit.adapting.turns import Turns
from agentambit.adapting.uses import Uses, check_observed, is_shadow_copy, sole
from agentambit.adapting.wrapping.guard import Guard, Hit, Staged
from agentambit.adapting.wrapping.shelf import Row, Shelf, Slot, outage
from agentambit.client.erasure import attach as purge_on_erasure
from agentambit.client.identity import Acting, acting, carry_acting, fresh_session
from agentambit.documents import OPTIONS as DOCUMENT_OPTIONS
from agentambit.documents import Documents, normalised
from agentambit.documents.content import as_file, stored
from agentambit.documents.editing import lines_with, rebased
from agentambit.documents.paths import are_paths
from agentambit.meaning import ChatJudge, JudgeLike
from agentambit.model import ERASED, Position, Source
from agentambit.model.names import APP, DEFAULT, EXTERNAL, GROUP, MIRRORED
from agentambit.model.positions import RunOrder, order_of
from agentambit.model.requests import Write

__all__ = [
    "APP",
    "DEFAULT",
    "DOCUMENT_OPTIONS",
    "ERASED",
    "EXTERNAL",
    "GROUP",
    "MIRRORED",
    "NO_CALL",
    "STRONG",
    "Acting",
    "Adoption",
    "Binding",
    "Borrower",
    "BoundTool",
    "Cache",
    "CallInfo",
    "ChatJudge",
    "Conversations",
    "Documents",
    "Guard",
    "Heirs",
    "Hit",
    "IdSource",
    "Ids",
    "InheritedBinding",
    "Internals",
    "JudgeLike",
    "Memory",
    "Observer",
    "Owner",
    "Owners",
    "PendingNotices",
    "Position",
    "Row",
    "RunOrder",
    "Scanner",
    "ScopeCache",
    "ScopeCaches",
    "ScopeView",
    "Screen",
    "Settings",
    "Shadow",
    "Shelf",
    "SimilarityBleeds",
    "Slot",
    "Source",
    "Stack",
    "Staged",
    "StandingNotices",
    "ThreadObserver",
    "Toolset",
    "Turns",
    "Uses",
    "WorkspaceLike",
    "Write",
    "acting",
    "are_paths",
    "as_file",
    "as_id",
    "asserted",
    "async_judge",
    "cached_per",
    "carry_acting",
    "check_observed",
    "check_stamp",
    "chosen_ids",
    "collect_notices",
    "current_strand",
    "fresh_session",
    "hooks_in_shadow",
    "in_shadow",
    "is_observing",
    "is_off_loop",
    "is_shadow_copy",
    "is_tag_in",
    "joined",
    "level",
    "lines_with",
    "normalised",
    "notice_without",
    "off_loop",
    "on_loop",
    "on_trace_event",
    "order_of",
    "outage",
    "owner_of",
    "purge_on_erasure",
    "rebased",
    "refuse_foreign",
    "render",
    "require_landed",
    "shadow_of",
    "shadows",
    "similar_notice",
    "sole",
    "stamp",
    "stored",
    "tag_of",
    "tell",
    "unadopted",
    "withheld_notices",
]
