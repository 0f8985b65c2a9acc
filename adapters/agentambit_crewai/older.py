"""Who reads the Knowledge, Flow states and task outputs that CrewAI stored before Ambit."""

from __future__ import annotations

from functools import lru_cache

from agentambit.adapting import Binding, Heirs, Owners, Uses, tag_of, unadopted


def flow_name(flow_id: str) -> str:
    return f"flows/{flow_id}"


def knowledge_name(storage: object) -> str:
    return f"knowledge/{getattr(storage, 'collection_name', None) or ''}"


def may_read(binding: Binding, name: str, claim: bool = True) -> bool:
    """Whether the caller has adopted what has this `name`, or inherits it.

    Without `claim`, a caller that could be the heir may look, to see if there is any such data.
    """
    agent, owners = binding.handle(), _owners(binding)
    scope = binding.membership(agent)[0]
    if owner := owners.of(agent, [name]).get(name):
        return owner.tag == tag_of(binding.namespace, scope)
    if users := Uses(binding, owners).by_key(agent, [name]).get(name):
        return users == [tag_of(binding.namespace, scope)]
    if not claim:
        return binding.is_heir(scope)
    return Heirs(binding, owners).inherits(agent, binding.namespace, scope)


def may_continue(binding: Binding, flow_id: str) -> bool:
    """Whether an older Flow state is the caller's. Raises while it is not assigned."""
    if may_read(binding, name := flow_name(flow_id)):
        return True
    if not _owners(binding).of(binding.handle(), [name]):
        raise unadopted(name)
    return False


@lru_cache(maxsize=16)
def _owners(binding: Binding) -> Owners:
    return Owners(binding)
