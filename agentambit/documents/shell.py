"""A shell over an agent's files. What a command changes is committed as that agent's writes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from agentambit.client.entry import Entry, Receipt
from agentambit.documents import sandbox
from agentambit.documents.content import as_file, stored
from agentambit.documents.documents import Documents
from agentambit.documents.paths import are_paths, normalised
from agentambit.documents.placing import check_room, stage_move
from agentambit.documents.printed import account_for
from agentambit.errors import InvalidInput, VersionConflict
from agentambit.model import Kind
from agentambit.model.names import check_name
from agentambit.model.requests import Write
from agentambit.model.values import quote
from agentambit.tools import outcome_of

MOST_FILES, MOST_BYTES = 5000, 50_000_000
MOST_OUTPUT = 30_000
_LONGEST_COMMAND = 1_000_000
_PAGE = 250
_RERUNS = 5
_MOST_TOLD = 20


class ShellResult(NamedTuple):
    """What a command printed and changed. `str` puts it into words for a model."""

    output: str
    """Standard output, and then standard error."""
    status: int
    receipts: dict[str, Receipt]
    """By path, for each file that it created, changed or deleted."""
    notices: list[str]

    def __str__(self) -> str:
        lines = [f"| {line}" for line in self.output.splitlines()]  # so none passes for a notice
        lines.append(f"(exit status {self.status})")
        eventful = {p: r for p, r in self.receipts.items() if r.violation or r.merged}
        if plain := [quote(path) for path in self.receipts if path not in eventful]:
            more = f" and {len(plain) - _MOST_TOLD} more" if len(plain) > _MOST_TOLD else ""
            lines.append(f"Saved the changes to {', '.join(plain[:_MOST_TOLD])}{more}.")
        told = [outcome_of(receipt, path) for path, receipt in eventful.items()] + self.notices
        if len(told) > _MOST_TOLD:
            told[_MOST_TOLD:] = [f"({len(told) - _MOST_TOLD} more notices are not shown)"]
        return "\n".join(lines + told)


def run_shell(files: Documents, command: str, folder: str = "") -> ShellResult:
    """Run a command in an in-memory shell, and commit all that it changes, or nothing.

    A file counts as read only if the command names it and prints all of it.

    Args:
        files: The agent's files, which are the shell's working directory.
        command: A bash command or script.
        folder: Give the shell only this folder's files. Their paths stay the same.

    Returns:
        What it printed, its exit status and the receipts of its changes.

    Raises:
        InvalidInput: There are too many files, or the command passed a limit or is malformed.
        Blocked: The policy refused one of the changes.
    """
    check_name("the command", command, _LONGEST_COMMAND)
    prefix = f"{normalised(folder, folder=True)}/".lstrip("/")
    # A file that is new to both writers cannot be merged. The command has no other effects.
    for _ in range(_RERUNS):
        with suppress(VersionConflict):
            return _attempt(files, command, prefix)
    return _attempt(files, command, prefix)


def _attempt(files: Documents, command: str, prefix: str) -> ShellResult:
    entries, before, absent = _load(files, prefix)
    ran = sandbox.run(command, before)
    for path in sorted(ran.refused):
        absent[path] = "has a name or a size that the shell does not take"
        del entries[path], before[path]
    for path in sorted(ran.files.keys() - before.keys()):
        _check_new(path, prefix, absent)
        if prefix and not entries:  # the folder may be a file
            check_room(files.agent, files.namespace, path)
    writes = list(_writes(files, entries, before, ran.files, command))
    receipts = files.commit(writes) if writes else []
    changed = {w.path.partition("/")[2]: each for w, each in zip(writes, receipts, strict=True)}

    output, notices = ran.output[:MOST_OUTPUT], []
    if len(ran.output) > MOST_OUTPUT:
        notices.append(f"Only the first {MOST_OUTPUT:,} characters of the output are shown.")
    if not any(receipt.approval_id for receipt in receipts):
        notices += account_for(files, entries, changed, ran.files, command, output)
        notices += [
            f"NOT SAVED: {quote(path)} is no plain file of the folder." for path in ran.strays
        ]
        notices += [f"NOT LOADED: {quote(path)} {why}." for path, why in absent.items()]
    return ShellResult(output, ran.status, changed, notices)


def _load(
    files: Documents, prefix: str
) -> tuple[dict[str, Entry], dict[str, bytes], dict[str, str]]:
    """The entries under a prefix, their contents, and why any others are left out."""
    entries, contents = {}, {}
    absent: dict[str, str] = {}
    after, size = None, 0
    while True:
        page = files.agent.entries(files.namespace, prefix, limit=_PAGE, after=after, peek=True)
        for entry in (each for each in page if are_paths([each.key])):
            content = as_file(entry).value
            data = content if isinstance(content, bytes) else content.encode()
            entries[entry.key], contents[entry.key], size = entry, data, size + len(data)
        absent |= dict.fromkeys(page.withheld, "is withheld, because agents disagree about it")
        absent |= dict.fromkeys(page.damaged, "is damaged")
        if len(entries) > MOST_FILES or size > MOST_BYTES:
            raise InvalidInput(
                f"the shell takes at most {MOST_FILES:,} files and {MOST_BYTES // 10**6} MB: "
                "name a smaller `folder`"
            )
        if (after := page.next) is None:
            return entries, contents, absent


def _check_new(path: str, prefix: str, absent: Mapping[str, str]) -> None:
    if normalised(path) != path:
        raise InvalidInput(f"a file cannot be named {quote(path)}")
    if path in absent:
        raise InvalidInput(f"the command writes {quote(path)}, which {absent[path]}")
    if not path.startswith(prefix):
        raise InvalidInput(f"the command writes {quote(path)}, which is outside its `folder`")


def _writes(
    files: Documents,
    entries: Mapping[str, Entry],
    before: Mapping[str, bytes],
    after: Mapping[str, bytes],
    command: str,
) -> Iterator[Write]:
    """The writes that turn the files `before` into those `after`."""
    agent, gone = files.agent, defaultdict(list)
    for path in sorted(before.keys() - after.keys(), reverse=True):
        gone[before[path]].append(entries[path])
    for path, data in sorted(after.items()):
        if entry := entries.get(path):
            if data != before[path]:
                write = agent.stage(entry.path, _value(data), keep_ttl=True, fetched=entry.version)
                write.in_place = False  # the policy tells by what it keeps of teammates' changes
                write.quotes = _builds_on(before[path], data, command)
                yield write
        elif gone.get(data):
            yield from stage_move(agent, gone[data].pop(), path)
        else:  # it replaces nothing, whatever the agent once read there
            yield agent.stage(f"{files.namespace}/{path}", _value(data), Kind.SET, 0, made_from=0)
    for entry in (entry for some in gone.values() for entry in some):
        yield agent.stage(entry.path, None, Kind.DELETE, fetched=entry.version)


def _builds_on(before: bytes, after: bytes, command: str) -> bool:
    """Whether a file was edited, as by `sed -i`, and not typed afresh: a line stays unmentioned."""
    kept = set(before.splitlines()).intersection(after.splitlines())
    return any(line.decode(errors="replace").strip() not in command for line in kept)


def _value(data: bytes) -> object:
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode()
    return stored(data)
