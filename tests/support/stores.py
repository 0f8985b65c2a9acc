"""Stores used directly, with no engine in front, and the values to put in them."""

from datetime import UTC, datetime, timedelta

from agentambit import values
from agentambit.config import parse
from agentambit.model import Address, Event, Filter, Op, Outcome, Record, Version
from agentambit.names import new_id
from agentambit.stores import Batch, Change, open_store

START = datetime(2026, 6, 26, 7, 45, 12, 123456, UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def opened(folder):
    return open_store(folder, parse.locate(folder)[1])


def address(key="k", scope="", namespace="team"):
    return Address(namespace, scope, key)


def version(number=1, value="v", seconds=0):
    return Version("warren", version=number, written_at=at(seconds), value=values.encode(value))


def change(where, number=1, value="v", seconds=0, **state):
    head = version(number, value, seconds)
    return Change(Record(where, head, START, **state), (head,))


def event(key="k", seconds=0, op=Op.READ, namespace="team", **details):
    return Event(new_id(), at(seconds), op, Outcome.OK, namespace, key, "warren", **details)


def commit(store, *changes, **parts):
    addresses = [each.record.address for each in changes]
    store.transact(addresses, lambda _: (Batch(list(changes), **parts), None))


def increment(store, where):
    """Add a version, with its event, and return its number."""

    def decide(stored):
        number = stored[where].head.version + 1 if stored[where] else 1
        written = event(where.key, op=Op.WRITE, version=number)
        return Batch([change(where, number, number)], [written]), number

    return store.transact([where], decide)


def events(store, after=None, **matching):
    return list(store.events(Filter(**matching), after))
