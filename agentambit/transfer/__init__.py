"""Moving a whole workspace: to another store, into a backup file, or out of one."""

from agentambit.transfer.backup import export, import_
from agentambit.transfer.contents import Counts, Progress
from agentambit.transfer.migration import migrate, unfence

__all__ = ["Counts", "Progress", "export", "import_", "migrate", "unfence"]
