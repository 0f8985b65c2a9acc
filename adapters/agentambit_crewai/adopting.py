"""Assigning what CrewAI stored before Ambit, or while it was in shadow."""

from __future__ import annotations

from crewai.knowledge.knowledge import Knowledge
from crewai.memory.unified_memory import Memory

from agentambit import InvalidInput
from agentambit.adapting import Adoption, Binding, Owner, Owners, Uses, check_observed, sole, tag_of
from agentambit_crewai import installed
from agentambit_crewai.calling import watch
from agentambit_crewai.flow_stores import stock_ids
from agentambit_crewai.older import flow_name, knowledge_name
from agentambit_crewai.storage import AmbitStorage


def adopt(
    *older: Knowledge | Memory | str,
    project_id: str | None = None,
    user_id: str | None = None,
    observed: bool = False,
    dry_run: bool = False,
) -> Adoption:
    """Give Knowledge, Flow states and memories from before Ambit to a project and user.

    Args:
        *older: Each is a `Knowledge`, such as `crew.knowledge`, the id of a Flow's state, or a
            `Memory` with a `storage=` path of its own.
        project_id: The project. By default, that of `acting_as` or `install`.
        user_id: The user, likewise.
        observed: Give each memory of `memory=True` and each Flow state to the one scope that used
            it in shadow. `older` then adds the states and memories in stores of your own.
        dry_run: Only say what would be done.

    Returns:
        What was adopted, and what was skipped because another scope has it.

    Raises:
        InvalidInput: Before `install`.
    """
    if (binding := installed.parent()) is None:
        raise InvalidInput("call install(...) before adopt(...)")
    check_observed(observed, project_id, user_id)
    names = [
        flow_name(each) if isinstance(each, str) else knowledge_name(each.storage)
        for each in older
        if not isinstance(each, Memory)
    ]
    storages = [_storage_of(each) for each in older if isinstance(each, Memory)]
    done = Adoption([], [])
    storages += [installed.storage] if observed else []
    for storage in {each._guard(): each for each in storages}.values():  # one for each store
        some = storage.adopt(project_id, user_id, dry_run=dry_run, observed=observed)
        done.adopted.extend(some.adopted)
        done.skipped.extend(some.skipped)
        done.shared |= some.shared
    if observed:
        return _adopt_observed(binding, [*names, *map(flow_name, stock_ids())], dry_run, done)
    agent = binding.app_of(*binding.adopter(project_id, user_id))
    own = Owner(tag_of(binding.namespace, binding.membership(agent)[0]))
    owners = Owners(binding)
    for name in names:
        owner = (
            owners.of(agent, [name]).get(name, own) if dry_run else owners.claim(agent, name, own)
        )
        (done.adopted if owner == own else done.skipped).append(name)
    return done


def _storage_of(memory: Memory) -> AmbitStorage:
    watch(memory)
    if not isinstance(memory._storage, AmbitStorage):
        raise InvalidInput(
            "this Memory is not behind Ambit: make it after install(...), or give it "
            "AmbitStorage(wraps=...)"
        )
    return memory._storage


def _adopt_observed(binding: Binding, names: list[str], dry_run: bool, done: Adoption) -> Adoption:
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
