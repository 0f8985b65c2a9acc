"""What every adapter needs, written once: its workspace, who is calling, notices, and the guard."""

from agentambit.adapting.binding import APP, DEFAULT, EXTERNAL, Binding, IdSource, WorkspaceLike
from agentambit.adapting.bleeds import STRONG, SimilarityBleeds
from agentambit.adapting.guard import Adoption, Guard, Hit, purge_wrapped
from agentambit.adapting.notices import collect_notices, tell, tell_outcome, tell_withheld
from agentambit.adapting.owners import Owner, Owners, tag_of
from agentambit.adapting.recent import Recent
from agentambit.adapting.shelf import Row, Shelf, Slot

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
    "purge_wrapped",
    "tag_of",
    "tell",
    "tell_outcome",
    "tell_withheld",
]
