"""What every adapter needs, written once: its workspace, who is calling, and notices."""

from agentambit.adapting.binding import APP, DEFAULT, Binding, IdSource, WorkspaceLike
from agentambit.adapting.notices import collect_notices, tell

__all__ = ["APP", "DEFAULT", "Binding", "IdSource", "WorkspaceLike", "collect_notices", "tell"]
