"""The options that commands share, and the workspace and agent that they select."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

import click

from agentambit import Agent, InvalidInput, Workspace
from agentambit.model.names import RESERVED

_Command = TypeVar("_Command", bound=Callable[..., Any])
_Decorator = Callable[[_Command], _Command]


def together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    """Combine several options into one decorator."""

    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _remember(ctx: click.Context, option: click.Parameter, value: str | None) -> None:
    if value == "":  # an unset shell variable must not select another workspace or scope
        raise click.BadParameter("it is empty")
    if value is not None:
        ctx.meta[f"ambit.{option.name}"] = value


def _remembered(flag: str, metavar: str, text: str, **settings: Any) -> Callable[[Any], Any]:
    """An option that is read with `given`, so it may stand before or after a subcommand."""
    return click.option(
        flag, metavar=metavar, help=text, expose_value=False, callback=_remember, **settings
    )


def given(name: str) -> str | None:
    """Return a shared option such as `--agent`, or else its variable, such as `AMBIT_AGENT`."""
    typed: str | None = click.get_current_context().meta.get(f"ambit.{name}")
    return typed or os.environ.get(f"AMBIT_{name.upper()}") or None


def workspace_options(command: _Command) -> _Command:
    """Add `--workspace` and `--token`, for `open_workspace`."""
    options: _Decorator[_Command] = together(
        _remembered("--workspace", "PATH|URL", "[AMBIT_WORKSPACE, else the nearest ambit.yaml]"),
        _remembered("--token", "TOKEN", "For a server.  [AMBIT_TOKEN]"),
    )
    return options(command)


def identity_options(command: _Command) -> _Command:
    """Add `--agent`, `--session`, `--project` and `--user`, for `acting_agent`."""
    options: _Decorator[_Command] = together(
        _remembered("--agent", "ID", "Who is acting.  [AMBIT_AGENT]"),
        _remembered("--session", "ID", "In which session.  [AMBIT_SESSION]"),
        _remembered("--project", "ID", "For which project.  [AMBIT_PROJECT]"),
        _remembered("--user", "ID", "For which user.  [AMBIT_USER]"),
    )
    return options(command)


def json_option(command: _Command) -> _Command:
    """Add `--json`, passed as `as_json`."""
    return click.option("--json", "as_json", is_flag=True, help="Print one JSON array.")(command)


def comma_separated(
    _: click.Context, __: click.Parameter, typed: tuple[str, ...]
) -> tuple[str, ...]:
    """Split a repeatable option's values at commas. This is a click callback."""
    words = dict.fromkeys(filter(None, (w.strip() for each in typed for w in each.split(","))))
    if typed and not words:
        raise click.BadParameter("it is empty")
    return tuple(words)


def refuse_repeats(command: click.Command, args: list[str]) -> None:
    """Refuse an option that takes one value and was given twice.

    Click would keep the last, so `erase --user a --user b` would spare a. The workspace and
    identity options may be repeated, to override an earlier value.
    """
    ctx = click.Context(command, resilient_parsing=True, **command.context_settings)
    _, rest, typed = command.make_parser(ctx).parse_args(list(args))
    for option in dict.fromkeys(typed):
        takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
        if takes_one and option.expose_value and typed.count(option) > 1:
            raise InvalidInput(f"{option.opts[0]} takes one value, and was given more than once")
    if isinstance(command, click.Group) and rest and (inner := command.get_command(ctx, rest[0])):
        refuse_repeats(inner, rest[1:])


def judge_option(command: _Command) -> _Command:
    """Add `--judge`, for `open_workspace`."""
    text = "A judge in your own code, for `compare: meaning`.  [AMBIT_JUDGE, else the local one]"
    return _remembered("--judge", "MODULE:NAME", text)(command)  # type: ignore[no-any-return]


def named_judge() -> Any:
    """Import the judge that the options name, if any."""
    if (name := given("judge")) is None:
        return None
    import pkgutil

    sys.path.append(os.getcwd())  # as for `python -m`, but after what is installed
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidInput(f"the judge {name!r:.80} cannot be imported: {error}") from None


def open_workspace(*, hosting: bool = False) -> Workspace:
    """Open the workspace that the options name. It closes when the command ends.

    A command that is `hosting` agents refuses to start without a judge that the policy needs.
    """
    workspace = Workspace.open(
        given("workspace"), token=given("token"), judge=named_judge(), require_judge=hosting
    )
    return click.get_current_context().with_resource(workspace)


def acting_agent(ws: Workspace, namespace: str | None = None, *, operator: bool = False) -> Agent:
    """Return the agent's handle that the options name, or an operator's with those ids.

    If `namespace` is scoped by session, one must be named: no later command could reach the scope
    of a generated one.
    """
    name = given("agent") or (os_user() if operator else None)
    if name is None:
        raise InvalidInput("name the agent with --agent or AMBIT_AGENT")
    if namespace is not None and namespace.startswith(RESERVED):  # even for an operator
        raise InvalidInput(f"namespace {namespace!r} is reserved for Ambit's own state")
    ids: dict[str, Any] = {f"{by}_id": given(by) for by in ("session", "project", "user")}
    agent = ws.operator(name, **ids) if operator else ws.agent(name, **ids)
    if namespace is not None and not (given("agent") and given("session")):
        rule = ws.config.namespaces.get(namespace)  # if unknown, the engine will say why
        for by in rule.dimensions if rule else ():
            if by in ("agent", "session") and not given(by):
                raise InvalidInput(f"namespace {namespace!r} is scoped by {by}: add --{by}")
    return agent


def os_user() -> str:
    """Return the system's name for the user, to whom decisions are attributed."""
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "operator"


def _moment(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    from agentambit.query import parse_time

    try:
        return None if text is None else parse_time(text, datetime.now(UTC))
    except InvalidInput as error:
        raise click.BadParameter(str(error)) from None


def time_option(flag: str = "--since") -> Callable[[_Command], _Command]:
    """Add `--since` or `--until`, passed as a datetime."""
    text = "7 (days), 7d, 24h or 30m ago, or an ISO time or date (its midnight; UTC by default)."
    return click.option(flag, metavar="WHEN", callback=_moment, help=text)
