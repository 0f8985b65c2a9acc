"""The options that filter the audit, the violations and the disputes."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import click

from agentambit import Filter, InvalidInput, Op, Outcome, ViolationType
from agentambit.cli.options import comma_separated, time_option, together
from agentambit.errors import suggestion
from agentambit.model.config import Sharing
from agentambit.query import Query, parse_time

IDS = ("agent_id", "project_id", "user_id", "session_id")


def _any_of(*names: str, among: type[StrEnum]) -> Callable[[Any], Any]:
    def chosen(ctx: click.Context, option: click.Parameter, typed: tuple[str, ...]) -> object:
        choices = {choice.value: choice for choice in among}
        words = [word.lower() for word in comma_separated(ctx, option, typed)]
        for word in words:
            if word not in choices:
                raise click.BadParameter(
                    f"{word!r}{suggestion(word, choices)}; choose from {', '.join(choices)}"
                )
        return frozenset(choices[word] for word in words) or None

    text = f"Any of: {', '.join(among)}."
    return click.option(*names, multiple=True, metavar="A,B", callback=chosen, help=text)


def _hours_ago(_: click.Context, __: click.Parameter, hours: str | None) -> datetime | None:
    try:
        return None if hours is None else parse_time(f"{hours}h", datetime.now(UTC))
    except InvalidInput:
        raise click.BadParameter(f"{hours!r:.40} is not a number, 0 or more") from None


places_and_ids = together(
    click.option("--namespace", "namespaces", multiple=True, metavar="NAME", help="Repeatable."),
    click.option("--key", metavar="KEY", help="Without its namespace."),
    click.option("--scope", metavar="SCOPE", help="Such as project=alpha/user=u7."),
    *(click.option(f"--{name.removesuffix('_id')}", name, metavar="ID") for name in IDS),
    click.option("--policy", type=click.Choice(Sharing, case_sensitive=False)),
)
operations: Callable[[Any], Any] = together(
    _any_of("--op", "--operation", "ops", among=Op),
    _any_of("--outcome", "--action", "outcomes", among=Outcome),
)
types = _any_of("--type", "types", among=ViolationType)
period = together(
    time_option("--since"),
    click.option("--since-hours", metavar="N", callback=_hours_ago, help="The same as --since Nh."),
    time_option("--until"),
)


def query_of(
    namespaces: tuple[str, ...],
    policy: Sharing | None,
    violations: bool = False,
    types: frozenset[ViolationType] | None = None,
    since: datetime | None = None,
    since_hours: datetime | None = None,
    **filters: Any,
) -> Query:
    """Build a query from the filter options."""
    if since and since_hours:
        raise InvalidInput("use --since or --since-hours, not both")
    matching = Filter(frozenset(namespaces) or None, since=since or since_hours, **filters)
    return Query(matching, violations, policy, types)
