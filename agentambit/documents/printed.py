"""Which files a command printed. The shell does not say what it opened, so the output has to."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from agentambit.client.entry import Entry, Receipt
from agentambit.documents.content import as_file, lines_of
from agentambit.documents.documents import Documents
from agentambit.documents.seeing import glimpse
from agentambit.errors import Blocked


def account_for(
    files: Documents,
    loaded: Mapping[str, Entry],
    changed: Mapping[str, Receipt],
    left: Mapping[str, bytes],
    command: str,
    output: str,
) -> list[str]:
    """Record what a command showed of the files, and return the notices of those that it used.

    Args:
        files: The agent's files.
        loaded: Those that the shell was given.
        changed: The receipts of its changes.
        left: The contents that it ended with.
        command: The command.
        output: What the model is shown.
    """
    agent, namespace, printed = files.agent, files.namespace, _possible_lines(output)
    versions = {path: entry.version for path, entry in loaded.items()}
    versions |= {path: 0 if each.merged else each.version or 0 for path, each in changed.items()}

    def is_named(path: str) -> bool:
        return path.rpartition("/")[2] in command

    def is_whole(path: str, data: bytes) -> bool:
        if len(data) > 4 * len(output) or not ("*" in command or is_named(path)):
            return False
        lines = set(filter(str.strip, lines_of(data.decode(errors="replace"))))
        return bool(lines) and lines <= printed

    def is_quoted(entry: Entry) -> bool:
        text = as_file(entry).value
        return isinstance(text, str) and not printed.isdisjoint(lines_of(text))

    whole = {path for path, data in left.items() if is_whole(path, data)}
    quoted = {path for path, entry in loaded.items() if printed and is_quoted(entry)}
    named = {path for path, entry in loaded.items() if entry.notice and is_named(path)}
    if not (used := sorted({*changed, *whole, *quoted, *named})):
        return []
    now = agent.entries(namespace, keys=used, peek=True)
    if read := [e.key for e in now if e.key in whole and e.version == versions[e.key]]:
        agent.entries(namespace, keys=read)
    for path in sorted(quoted.difference(read)):
        with suppress(Blocked):  # it has been withheld since
            glimpse(agent, loaded[path].path, loaded[path].version)
    return [entry.notice for entry in now if entry.notice]


def _possible_lines(output: str) -> set[str]:
    """The output's lines, also without what `grep -n` or `cat -n` puts before each."""
    found: set[str] = set()
    for line in lines_of(output):
        after_colon = line.partition(":")[2]
        found |= {line, after_colon, after_colon.partition(":")[2], line.partition("\t")[2]}
    return set(filter(str.strip, found))
