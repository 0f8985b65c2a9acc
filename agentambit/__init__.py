"""Policy-checked memory for teams of AI agents."""

from agentambit.client.agent import Agent
from agentambit.client.entry import Claim, Dispute, Entry, Page, Receipt
from agentambit.client.identity import acting_as
from agentambit.client.workspace import Workspace
from agentambit.errors import (
    AmbitError,
    Blocked,
    Damaged,
    InvalidInput,
    Unavailable,
    VersionConflict,
)
from agentambit.model import (
    Approval,
    Contradiction,
    Event,
    Filter,
    Kind,
    Op,
    Outcome,
    Party,
    Reason,
    Status,
    Violation,
    ViolationType,
    describe,
)

__version__ = "0.1.0"

__all__ = [
    "Agent",
    "AmbitError",
    "Approval",
    "Blocked",
    "Claim",
    "Contradiction",
    "Damaged",
    "Dispute",
    "Entry",
    "Event",
    "Filter",
    "InvalidInput",
    "Kind",
    "Op",
    "Outcome",
    "Page",
    "Party",
    "Reason",
    "Receipt",
    "Status",
    "Unavailable",
    "VersionConflict",
    "Violation",
    "ViolationType",
    "Workspace",
    "acting_as",
    "describe",
]
