"""Files that agents share, as ordinary entries whose edits are merged."""

from agentambit.documents.documents import NAMESPACE, OPTIONS, Documents, Match
from agentambit.documents.paths import normalised

__all__ = ["NAMESPACE", "OPTIONS", "Documents", "Match", "normalised"]
