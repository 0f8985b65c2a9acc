"""Assigning what CrewAI stored before Ambit, or while it was in shadow."""

from __future__ import annotations

from crewai.knowledge.knowledge import Knowledge

from agentambit import InvalidInput
from agentambit.adapting import Adoption, Binding, Owner, Owners, Uses, check_observed, sole, tag_of
from agentambit_crewai import installed
from agentambit_crewai.flow_stores import stock_ids
from agentambit_crewai.older import flow_name, knowledge_name


def adopt(
    *older: Knowledge | str,
    project_id: str | None = None,
    user_id: str | None = None,
    observed: bool = False,
    dry_run: bool = False,
) -> Adoption:
    """Give Knowledge and Flow states from before Ambit to a project and user.

    Args:
        *older: Each is a `Knowledge`, such as `crew.knowledge`, or the id of a Flow's state.
        project_id: The project. By default, that of `acting_as` or `install`.
        user_id: The user, likewise.
        observed: Give each memory of `memory=True` and each Flow state to the one scope that used
            it in shadow. `older` then adds the ids of states in a store of your own.
        dry_run: Only say what would be done.

    Returns:
        What was adopted, and what was skipped because another scope has it.

    Raises:
        InvalidInput: Before `install`.
    """
    if (binding := installed.parent()) is None:
        raise InvalidInput("call install(...) before adopt(...)")
    check_observed(observed, project_id, user_id)
    names = [flow_name(e) if isinstance(e, str) else knowledge_name(e.storage) for e in older]
    if observed:
        return _adopt_observed(binding, [*names, *map(flow_name, stock_ids())], dry_run)
    agent, done = binding.app_of(*binding.adopter(project_id, user_id)), Adoption([], [])
    own = Owner(tag_of(binding.namespace, binding.membership(agent)[0]))
    owners = Owners(binding)
    for name in names:
        owner = (
            owners.of(agent, [name]).get(name, own) if dry_run else owners.claim(agent, name, own)
        )
        (done.adopted if owner == own else done.skipped).append(name)
    return done


def _adopt_observed(binding: Binding, names: list[str], dry_run: bool) -> Adoption:
    done: Adoption = installed.storage.adopt(observed=True, dry_run=dry_run)
    owners, operator = Owners(binding), binding.workspace.operator()
    users = Uses(binding, owners).scopes(dict.fromkeys(names, binding.namespace))
    for name in sorted(users.keys() - owners.of(operator, users)):
        if (scope := sole(users[name])) is None:
            done.leave(name, users[name])
            continue
        if not dry_run:
            owners.claim(operator, name, Owner(tag_of(binding.namespace, scope)))
        done.adopted.append(name)
    return done
