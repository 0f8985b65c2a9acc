"""What every adapter needs, written once: its workspace, who is calling, notices, and the guard."""

from agentambit.adapting.binding import APP, DEFAULT, EXTERNAL, Binding, IdSource, WorkspaceLike
from agentambit.adapting.bleeds import STRONG, SimilarityBleeds, refuse_foreign
from agentambit.adapting.guard import Adoption, Guard, Hit
from agentambit.adapting.notices import (
    collect_notices,
    is_collecting,
    tell,
    tell_outcome,
    tell_withheld,
)
from agentambit.adapting.owners import Owner, Owners, tag_of
from agentambit.adapting.recent import Recent
from agentambit.adapting.shelf import Row, Shelf, Slot
from agentambit.adapting.threads import off_loop

__all__ = [
    "APP",
    "DEFAULT",
    "EXTERNAL",
    "STRONG",
    "Adoption",
    "Binding",
    "Guard",
    "Hit",
    "IdSource",
    "Owner",
    "Owners",
    "Recent",
    "Row",
    "Shelf",
    "SimilarityBleeds",
    "Slot",
    "WorkspaceLike",
    "collect_notices",
    "is_collecting",
    "off_loop",
    "refuse_foreign",
    "tag_of",
    "tell",
    "tell_outcome",
    "tell_withheld",
]
