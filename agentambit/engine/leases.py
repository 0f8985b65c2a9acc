"""Leases, by which a process tells others that it is still serving a key.

They are renewed and looked at every few seconds, so they keep no history and are not audited.
"""

from __future__ import annotations

from agentambit.engine.context import Context, own_state
from agentambit.errors import InvalidInput
from agentambit.model import Address, Op, Record, values
from agentambit.model.names import digest, split_path
from agentambit.model.requests import Leased, Leases, Renew
from agentambit.policy.scope import Membership
from agentambit.stores import Batch

NAMESPACE = "_leases"
"""Each entry's value is the Unix time at which its lease runs out."""


def _address(who: Membership, key: str) -> Address:
    return Address(NAMESPACE, "", digest(who.namespace, who.scope, key))


def renew(context: Context, request: Renew) -> None:
    if not request.caller.operator:
        raise InvalidInput("only an operator can hold a lease")
    namespace, key = split_path(request.path)
    address = _address(context.membership(namespace, request.caller), key)

    def decide(stored: dict[Address, Record | None]) -> tuple[Batch, None]:
        now, seconds = context.now(), request.seconds
        until = values.encode(now.timestamp() + seconds)
        change = own_state(address, stored[address], until, now, None if seconds else now)
        return Batch([change]), None

    context.transact([address], decide)


def leases(context: Context, request: Leases) -> Leased:
    who = context.membership(request.namespace, request.caller)
    if not who.member:
        return Leased({}, context.refuse_outsider(who, Op.LIST))
    now = context.now().timestamp()
    found = {key: context.store.load(_address(who, key)) for key in request.keys}
    return Leased(
        {
            key: values.decode(record.head.value) > now
            for key, record in found.items()
            if record and record.head.value and record.expires_at is None
        }
    )
