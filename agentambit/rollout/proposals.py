"""The policy that a plan tries: a file, or the policy in force, with some options set."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from agentambit._util import disk
from agentambit.client.workspace import Workspace
from agentambit.config import parse
from agentambit.config.edit import with_options
from agentambit.engine import Engine
from agentambit.engine.policy_database import render
from agentambit.errors import InvalidInput
from agentambit.model.config import Config, KeyRule, Rule
from agentambit.model.requests import Describe

File = str | os.PathLike[str]
Settings = Mapping[str, Any] | Iterable[str]
_TARGET = re.compile(r"([^/]+?)(?:(?:/|\.keys\.)(.+))?\.(\w+)", re.DOTALL)
_ASSIGNMENT = re.compile(r"(.+?\.\w+) *= *(.*)", re.DOTALL)
_FORMS = "write NAMESPACE.OPTION=VALUE, or NAMESPACE/PATTERN.OPTION=VALUE for some keys"


class Setting(Struct, frozen=True):
    """One option of a namespace or, with a `pattern`, of the keys that match it."""

    namespace: str
    option: str
    value: Any
    pattern: str | None = None

    def __str__(self) -> str:
        target = self.namespace if self.pattern is None else f"{self.namespace}/{self.pattern}"
        values = self.value if isinstance(self.value, list | tuple) else [self.value]
        return f"{target}.{self.option}={','.join(str(v) for v in values if v is not None)}"


def settings_of(given: Settings) -> list[Setting]:
    """Parse `{"market.on_contention": "block"}` or `["market.on_contention=block"]`."""
    given = [given] if isinstance(given, str) else given
    found = []
    for name, value in given.items() if isinstance(given, Mapping) else map(_assignment, given):
        if not isinstance(name, str) or (target := _TARGET.fullmatch(name)) is None:
            raise InvalidInput(f"{name!r:.80} names no option: {_FORMS}")
        found.append(Setting(target[1], target[3], value, target[2]))
    return found


def _assignment(text: str) -> tuple[str, str | list[str] | None]:
    if not isinstance(text, str) or (parts := _ASSIGNMENT.fullmatch(text.strip())) is None:
        raise InvalidInput(f"{text!r:.80} sets no option: {_FORMS}")
    if parts[2][:1] + parts[2][-1:] == "[]":  # a list, as ambit.yaml spells it
        return parts[1], [each.strip(" \"'") for each in parts[2][1:-1].split(",")]
    return parts[1], parts[2] or None


def edited(text: bytes, settings: Iterable[Setting]) -> bytes:
    """The text of a policy with some options set, and its comments kept."""
    sections: dict[tuple[str, ...], dict[str, Any]] = {}
    for each in settings:
        parse.check_namespace(each.namespace)
        section: tuple[str, ...] = "namespaces", each.namespace
        options = {each.option: each.value}
        if each.pattern is not None:
            parse.rule_options({"keys": {each.pattern: options}})
            section += "keys", each.pattern
        sections.setdefault(section, {}).update(parse.rule_options(options))
    for section, options in sections.items():
        text = with_options(text, section, options)
    return text


def with_settings(config: Config, settings: Iterable[Setting]) -> Config:
    """A configuration with some options set. A new pattern goes first, so that it takes effect."""
    settings, before = list(settings), config.namespaces
    declared = {each.namespace for each in settings if each.option == "policy"}
    names = {each.namespace for each in settings}
    for name in names - declared:
        config.rule(name)
    some = replace(config, namespaces={name: before[name] for name in names & before.keys()})
    try:
        after = parse.parse(edited(render(some), settings), "").namespaces
    except InvalidInput as error:  # its line is of a text that nobody has seen
        raise InvalidInput(re.sub(r"^, line \d+[:,]? ", "", str(error))) from None
    for name in after.keys() & before.keys():
        old = {each.pattern for each in before[name].keys}
        keys = sorted(after[name].keys, key=lambda each: each.pattern in old)
        after[name] = replace(after[name], keys=tuple(keys))
    return replace(config, namespaces=before | after)


def in_force(ws: Workspace) -> Config:
    return ws.runner.run(Describe(fresh=True))


def own_file(ws: Workspace) -> Path | None:
    """The workspace's `ambit.yaml`, unless that is on a server."""
    return ws.runner.context.policy_source.file if isinstance(ws.runner, Engine) else None


def proposed(ws: Workspace, file: File | None, given: Settings) -> tuple[Config, str]:
    """The policy to try, and a few words that say which it is."""
    settings = settings_of(given)
    if file is None and not settings:
        file = own_file(ws)
    if file is None:
        config, name = in_force(ws), "the policy in force"
    elif not Path(file).is_file():
        raise InvalidInput(f"there is no file {os.fspath(file)!r:.200}")
    else:
        config, name = parse.load(Path(file)), os.fspath(file)
    if not settings:
        return config, name
    return with_settings(config, settings), f"{name} with {' '.join(map(str, settings))}"


def save(ws: Workspace, file: Path, settings: Sequence[Setting]) -> None:
    """Set options in a file. A new one starts as the workspace's own, or as the policy in force."""
    if file.is_dir() or not file.absolute().parent.is_dir():
        raise InvalidInput(f"{str(file)!r:.200} is not a file in a folder that exists")
    old = parse.read(file) if file.exists() else b""
    text = old if old.strip() else _policy_text(ws)
    before = parse.parse(text, str(file))
    if missing := {each.namespace for each in settings} - before.namespaces.keys():
        raise InvalidInput(f"{file} lacks {', '.join(map(repr, sorted(missing)))}")
    text = edited(text, settings)
    after = parse.parse(text, f"{file} with those changes").namespaces
    wanted = with_settings(before, settings).namespaces
    if any(_unordered(after[name]) != _unordered(rule) for name, rule in wanted.items()):
        raise InvalidInput(f"{file} shares options by a YAML anchor: edit it by hand")
    if text != old:
        with disk.as_unavailable():
            disk.replace_durably(file, text)


def _policy_text(ws: Workspace) -> bytes:
    return parse.read(file) if (file := own_file(ws)) else render(in_force(ws))


def _unordered(rule: Rule) -> tuple[Rule, set[KeyRule]]:
    return replace(rule, keys=()), set(rule.keys)
