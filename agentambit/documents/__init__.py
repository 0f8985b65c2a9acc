"""Files that agents share, as ordinary entries whose edits are merged."""

from agentambit.documents.blame import Line
from agentambit.documents.documents import NAMESPACE, OPTIONS, Documents, Results
from agentambit.documents.paths import normalised
from agentambit.documents.searching import Match
from agentambit.documents.shell import ShellResult, run_shell
from agentambit.documents.tools import FILE_TOOLS, SHELL_TOOL

__all__ = [
    "FILE_TOOLS",
    "NAMESPACE",
    "OPTIONS",
    "SHELL_TOOL",
    "Documents",
    "Line",
    "Match",
    "Results",
    "ShellResult",
    "normalised",
    "run_shell",
]
