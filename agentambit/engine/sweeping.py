"""The sweep: expired entries, old versions and old violations make room."""

from __future__ import annotations

from datetime import datetime, timedelta
from functools import partial

from agentambit.engine.context import Context, Records
from agentambit.engine.expiry import in_batches, retire_all
from agentambit.engine.meaning.upkeep import forget_ended
from agentambit.model import Filter, Record
from agentambit.model.config import OnExpire, Rule
from agentambit.model.names import RESERVED
from agentambit.model.requests import Sweep, Swept
from agentambit.policy import lifecycle
from agentambit.stores import Batch, Change


def sweep(context: Context, request: Sweep) -> Swept:
    swept = Swept()
    declared = context.policy_source.current().namespaces
    for namespace in context.store.namespaces():
        if namespace not in declared and namespace[0] != RESERVED:
            continue
        rule, now = context.rule(namespace), context.now()
        due = [
            record.address
            for record in context.store.walk(namespace)
            if isinstance(record, Record)
            and not record.retired
            and lifecycle.expired(rule, record, now)
        ]
        doomed = [each for each in due if rule.for_key(each.key).on_expire is OnExpire.DELETE]
        deleted, archived = (
            len(some) if request.dry_run else retire_all(context, rule, some)
            for some in (doomed, sorted(set(due) - set(doomed)))
        )
        if namespace[0] != RESERVED:
            swept.deleted += deleted
            swept.archived += archived
        if rule.keep_versions is not None:
            swept.trimmed += _trim_histories(context, namespace, rule, request.dry_run)
    if (days := context.policy_source.current().storage.audit_retention_days) is not None:
        before = context.now() - timedelta(days=days)
        swept.violations = _drop_violations(context, before, request.dry_run)
    if not request.dry_run:
        forget_ended(context)
    return swept


def _trim_histories(context: Context, namespace: str, rule: Rule, dry_run: bool) -> int:
    """Drop the versions that a namespace need not keep, and count the entries that had some."""
    records = (each for each in context.store.walk(namespace) if isinstance(each, Record))
    due = [record.address for record in records if lifecycle.trimmed(rule, record)]
    if dry_run:
        return len(due)
    return sum(context.transact(some, partial(_trim, rule)) for some in in_batches(due, 100))


def _trim(rule: Rule, stored: Records) -> tuple[Batch, int]:
    trimmed = (record and lifecycle.trimmed(rule, record) for record in stored.values())
    changes = [Change(record, trim=True) for record in trimmed if record]
    return Batch(changes), len(changes)


def _drop_violations(context: Context, before: datetime, dry_run: bool) -> int:
    old = [found.id for _, found in context.store.violations(Filter(until=before), None)]
    for some in () if dry_run else in_batches(old):
        context.transact([], partial(_drop, some))
    return len(old)


def _drop(ids: list[str], _: Records) -> tuple[Batch, None]:
    return Batch(dropped_violations=ids), None
