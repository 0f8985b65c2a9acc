"""Who stored a `user:` or `app:` value that has no marker: one scope, or the application."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from google.adk.sessions import Session, State

from agentambit import Agent
from agentambit.adapting import Uses, joined
from agentambit_adk.layout import fingerprint, governed
from agentambit_adk.scopes import Scopes


def app_state(state: Mapping[str, Any]) -> dict[str, Any]:
    """Copies of the governed `app:` values."""
    return governed({k: v for k, v in state.items() if k.startswith(State.APP_PREFIX)})


def written_by_runs(session: Session, values: Mapping[str, Any]) -> dict[str, float]:
    """When a run of the session last wrote each of these `app:` values, if one did."""
    runs = {event.invocation_id for event in session.events if event.content}
    return {
        key: event.timestamp
        for event in session.events
        if event.invocation_id in runs
        for key, value in app_state(event.actions.state_delta).items()
        if key in values and fingerprint(value) == fingerprint(values[key])
    }


class ShadowAuthors:
    """The scopes that stored `user:` and `app:` state in shadow, where no marker may be saved.

    Each method takes the `agent` that it acts for. Scopes are known by their tags.
    """

    def __init__(self, scopes: Scopes, app_name: str, adk_user: str) -> None:
        self._uses = Uses(scopes.binding, scopes.owners)
        self._app_name, self._adk_user = app_name, adk_user

    def note(self, agent: Agent, tag: str, key: str, value: Any) -> None:
        for name in {self._name(key), self._name_with(key, value)}:
            self._uses.note(agent, tag, name)

    def of_key(self, agent: Agent, key: str) -> list[str]:
        return self._uses.by_key(agent, [name := self._name(key)]).get(name, [])

    def of_value(self, agent: Agent, key: str, value: Any) -> list[str]:
        """For a `user:` key, as `of_key`: a digest of a person's value would outlast erasure."""
        return self._uses.by_key(agent, [name := self._name_with(key, value)]).get(name, [])

    def _name(self, key: str) -> str:
        user = "" if key.startswith(State.APP_PREFIX) else self._adk_user
        return joined("state", self._app_name, user or "%", key)

    def _name_with(self, key: str, value: Any) -> str:
        name = self._name(key)
        return f"{name}/{fingerprint(value)}" if key.startswith(State.APP_PREFIX) else name
