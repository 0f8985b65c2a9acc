"""Which namespaces an app is only observed in, so that the console can say so."""

from __future__ import annotations

from datetime import timedelta

from agentambit.client.workspace import Workspace
from agentambit.model.config import NamespaceKind
from agentambit.server.console.index import AuditIndex

_LATELY = timedelta(days=7)
_SWITCHING = timedelta(minutes=10)
"""How long enforced calls go on alone before the app counts as switched over."""


def in_shadow(workspace: Workspace, index: AuditIndex) -> list[str]:
    """The namespaces that have had calls in shadow lately. Hold the lock of the `index`."""
    since = workspace.now() - _LATELY
    return [
        name
        for name, rule in workspace.config.namespaces.items()
        if rule.kind is not NamespaceKind.OWNERS
        and (at := index.last_shadowed.get(name))
        and at >= max(since, index.last_used[name] - _SWITCHING)
    ]
