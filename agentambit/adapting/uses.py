"""Which scopes have used a row or a thread in shadow, from which `adopt(observed=True)` works.

Each name has a few numbered places, which its users claim in turn through `Owners`. So a use holds
only digests, lasts as long as an owner does, and cannot be forged by a model or an agent's token.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from agentambit.adapting.binding import Binding
from agentambit.adapting.owners import Owner, Owners, is_tag_in, tag_of
from agentambit.client.agent import Agent
from agentambit.client.entry import Entry
from agentambit.errors import InvalidInput
from agentambit.model import Filter
from agentambit.model.names import MIRRORED, SHADOWED, Scope

MOST_USERS = 20
UNKNOWN = "(a scope that the audit no longer names)"
KEPT = "kept_from_shadow"
"""An annotation: the version that stays its scope's, although its row went to no scope."""


def is_shadow_copy(entry: Entry) -> bool:
    """Whether an `entry` was made in shadow, and has yet to be checked against the app's store."""
    notes = entry.annotations
    return entry.reason == SHADOWED and entry.version not in (notes.get(MIRRORED), notes.get(KEPT))


def check_observed(observed: bool, *others: object) -> None:
    """Refuse `observed` along with any of the `others`, which choose a scope too."""
    if observed and any(each is not None for each in others):
        raise InvalidInput("observed=True chooses each scope: leave out project_id, user_id and by")


def _place(name: str, number: int, by_search: bool) -> str:
    return f"\0{'found' if by_search else 'used'} {number} {name}"  # no row's name holds a NUL


class Uses:
    """Notes and looks up the users of names. Each method takes the `agent` that it acts for.

    Args:
        binding: The binding whose namespace the names belong to.
        owners: Where the uses are kept.
    """

    def __init__(self, binding: Binding, owners: Owners) -> None:
        self._binding, self._owners = binding, owners

    def note(self, agent: Agent, tag: str, name: str, by_search: bool = False) -> str:
        """Have `agent` note that the scope `tag` has used a `name`, or only got it `by_search`.

        Returns the tag of the first scope that did.
        """
        first = holder = self._owners.claim(agent, _place(name, 0, by_search), Owner(tag)).tag
        for number in range(1, MOST_USERS):
            if holder == tag:
                break
            holder = self._owners.claim(agent, _place(name, number, by_search), Owner(tag)).tag
        return first

    def first(self, agent: Agent, name: str) -> str | None:
        """The tag of the first scope to use a `name` by key, looked up for `agent`."""
        owner = self._owners.of(agent, [place := _place(name, 0, False)]).get(place)
        return owner.tag if owner else None

    def by_key(self, agent: Agent, names: Iterable[str]) -> dict[str, list[str]]:
        """The tags of the scopes that read or wrote each of the `names`, looked up for `agent`."""
        return self._claimed(agent, list(names), False)

    def of(self, agent: Agent, names: Iterable[str]) -> dict[str, list[str]]:
        """As `by_key`, for `agent` and `names`. One that has no such user has its searchers."""
        users = self.by_key(agent, names := list(names))
        return users | self._claimed(agent, [name for name in names if name not in users], True)

    def scopes(self, names: Mapping[str, str]) -> dict[str, list[Scope]]:
        """The scopes that used each of the `names`, which are given with their namespaces.

        Raises:
            InvalidInput: Without an operator's access.
        """
        if not self._binding.is_operator:
            raise InvalidInput("adopt(observed=True) needs an operator's token")
        workspace = self._binding.workspace
        known: dict[str, str] = {}
        users = self.of(workspace.operator(), names)
        for namespace in {names[name] for name in users}:
            known |= {tag_of(namespace, scope): scope for scope in workspace.scopes(namespace)}
            tags = {tag for some in users.values() for tag in some if is_tag_in(namespace, tag)}
            # A scope that has only read holds no entry, so only the audit names it.
            missing = tags - known.keys()
            for event in workspace.events(None, Filter(frozenset({namespace}))) if missing else ():
                known[tag := tag_of(namespace, event.scope)] = event.scope
                missing.discard(tag)
                if not missing:
                    break
        return {name: sorted(known.get(t, UNKNOWN) for t in tags) for name, tags in users.items()}

    def _claimed(self, agent: Agent, names: list[str], by_search: bool) -> dict[str, list[str]]:
        users: dict[str, list[str]] = {}
        for number in range(MOST_USERS):
            places = {_place(name, number, by_search): name for name in names}
            if not (owners := self._owners.of(agent, places)):
                break
            names = [places[place] for place in owners]
            for place, owner in owners.items():
                users.setdefault(places[place], []).append(owner.tag)
        return users


def sole(scopes: list[Scope] | None) -> Scope | None:
    """The one scope among the `scopes` that `Uses.scopes` gave for a name, if it is known."""
    return scopes[0] if scopes and len(scopes) == 1 and scopes[0] != UNKNOWN else None
