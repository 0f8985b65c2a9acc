"""The file tools that models get, defined once. The files are in the toolbox's namespace."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

from msgspec import Meta

from agentambit.client.entry import Receipt
from agentambit.documents.content import lines_of
from agentambit.documents.documents import NAMESPACE, OPTIONS, Documents, Results, no_file
from agentambit.documents.paths import normalised
from agentambit.documents.seeing import glimpse
from agentambit.documents.shell import run_shell
from agentambit.model.describe import counted
from agentambit.model.values import quote
from agentambit.tools import Tool, Toolbox, outcome_of

_MOST_CHARACTERS = 50_000
_MOST_LISTED = 200

Path = Annotated[str, Meta(description="The file's path, such as 'plans/q3.md'.")]
Prefix = Annotated[str, Meta(description="Only paths that start with this, such as 'plans/'.")]
FirstLine = Annotated[int, Meta(ge=1, description="The line to start at, for a long file.")]


def _files(box: Toolbox) -> Documents:
    namespace = box.namespace or NAMESPACE
    if namespace not in box.rules():
        box.provide(namespace, **OPTIONS)
    box.path(f"{namespace}/")  # refuses a namespace that is closed to models
    return Documents(box.agent, namespace, box.agent.commit)


def _joined(*parts: str | None) -> str:
    return "\n".join(filter(None, parts))


def _changed(files: Documents, path: str, receipt: Receipt, done: str = "") -> str:
    """What a change did, which `done` may put better, and then the file's own notice."""
    saved, _, findings = outcome_of(receipt, path).partition("\n")
    page = files.agent.entries(files.namespace, keys=[normalised(path)], peek=True)
    return _joined(done if done and receipt else saved, findings, *(entry.notice for entry in page))


def _window(rows: Sequence[str], first: int) -> tuple[str, range]:
    """As many rows from the `first` as fit in a result, and the numbers of the whole ones."""
    stop, room = first, _MOST_CHARACTERS
    while stop <= len(rows) and (room := room - len(rows[stop - 1]) - 1) >= 0:
        stop += 1
    text, after = "\n".join(rows[first - 1 : stop - 1]), stop
    if stop == first <= len(rows):
        text, after = f"{rows[first - 1][:_MOST_CHARACTERS]}\n(that line is cut short)", first + 1
    more = f"(there is more: go on with first_line {after})" if after <= len(rows) else None
    return _joined(text, more), range(first, stop)


def _numbered(text: str) -> list[str]:
    """Numbers also keep a file's own lines from passing for a notice."""
    return [f"{number}\t{line}" for number, line in enumerate(lines_of(text), 1)]


def _left_out(found: Results[Any]) -> Iterator[str]:
    for path in found.withheld[:_MOST_LISTED]:
        yield f"WITHHELD: agents disagree about {quote(path)}, so it was not searched."
    for path in found.damaged[:_MOST_LISTED]:
        yield f"DAMAGED: {quote(path)} cannot be read, so it was not searched."


def _more(found: Sequence[object]) -> str | None:
    hidden = len(found) - _MOST_LISTED
    return f"({hidden} more are not shown: ask more narrowly)" if hidden > 0 else None


def ambit_read_file(box: Toolbox, path: Path, first_line: FirstLine = 1) -> str:
    """Read a shared file. Each line starts with its number and a tab, which are not in the file."""
    files = _files(box)
    entry, shown = files.read(path, peek=True), None
    if entry and isinstance(entry.value, str):
        shown = _window(_numbered(entry.value), first_line)[1]
    if (entry := files.read(path, shown=shown)) is None:
        raise no_file(path)
    about = f"version {entry.version}, last changed by {quote(entry.agent_id, 80)}"
    if isinstance(entry.value, bytes):
        return _joined(f"(a binary file of {len(entry.value):,} bytes, {about})", entry.notice)
    rows, ends = _numbered(entry.value), ", lines end in CRLF" if "\r\n" in entry.value else ""
    size = counted(len(rows), "line")
    return _joined(_window(rows, first_line)[0], f"({size}, {about}{ends})", entry.notice)


def ambit_write_file(
    box: Toolbox, path: Path, text: Annotated[str, Meta(description="The whole of the file.")]
) -> str:
    """Create or replace a shared file. Read it first: what others change after that is kept."""
    files = _files(box)
    return _changed(files, path, files.write(path, text))


def ambit_edit_file(
    box: Toolbox,
    path: Path,
    old: Annotated[str, Meta(description="The exact text to replace, which is there just once.")],
    new: Annotated[str, Meta(description="What takes its place.")],
    replace_all: Annotated[bool, Meta(description="Replace it wherever it is.")] = False,
) -> str:
    """Replace a piece of a shared file, and leave the rest as it is."""
    files = _files(box)
    return _changed(files, path, files.edit(path, old, new, replace_all=replace_all))


def ambit_append_file(
    box: Toolbox,
    path: Path,
    text: Annotated[str, Meta(description="The lines to add.")],
) -> str:
    """Add lines to the end of a shared file, which is created if need be."""
    files = _files(box)
    return _changed(files, path, files.append(path, text, new_line=True))


def ambit_resolve_file(
    box: Toolbox,
    path: Path,
    text: Annotated[str, Meta(description="The whole of the file, as it should stand.")],
    reason: Annotated[str, Meta(description="Why this is right.")] = "",
) -> str:
    """Settle a disagreement about a shared file that you have read."""
    files = _files(box)
    return _changed(files, path, files.resolve(path, text, reason))


def ambit_delete_file(box: Toolbox, path: Path) -> str:
    """Delete a shared file."""
    files = _files(box)
    if not (receipt := files.delete(path)) and not receipt.violation:
        raise no_file(path)
    return _changed(files, path, receipt, f"Deleted {quote(path)}.")


def ambit_rename_file(
    box: Toolbox, path: Path, to: Annotated[str, Meta(description="Its new path.")]
) -> str:
    """Move a shared file to a path that is not taken."""
    files = _files(box)
    return _changed(files, to, files.rename(path, to), f"Moved {quote(path)} to {quote(to)}.")


def ambit_list_files(box: Toolbox, prefix: Prefix = "") -> str:
    """List the paths of the shared files."""
    paths = _files(box).list(prefix)
    listed = (quote(path, 1300) for path in paths[:_MOST_LISTED])
    return _joined(*listed, _more(paths)) or "There are no such files."


def ambit_grep(
    box: Toolbox,
    pattern: Annotated[str, Meta(description="Plain text, or a Python regular expression.")],
    prefix: Prefix = "",
) -> str:
    """Find the lines of the shared files that match a pattern."""
    files = _files(box)
    found = files.grep(pattern, prefix)
    shown = found[:_MOST_LISTED]
    for entry in box.agent.entries(files.namespace, keys={m.path for m in shown}, peek=True):
        glimpse(box.agent, entry.path, entry.version)
    lines = [f"{quote(m.path, 1300)}, line {m.line}: {quote(m.text, 300)}" for m in shown]
    notices = dict.fromkeys(match.notice for match in shown)
    return _joined(*lines or ["No line matches."], _more(found), *notices, *_left_out(found))


def ambit_blame(box: Toolbox, path: Path, first_line: FirstLine = 1) -> str:
    """Show who wrote each line of a shared file, and when."""
    files = _files(box)
    rows = [
        f"{line.number}\t{quote(line.agent_id, 80) if line.agent_id else 'unknown'}\t"
        f"{line.written_at:%Y-%m-%d %H:%M} UTC\t{line.text}"
        for line in files.blame(path)
    ]
    text, shown = _window(rows, first_line)
    entry = files.read(path, shown=shown)
    return _joined(text or "There are no such lines.", entry.notice if entry else None)


def ambit_shell(
    box: Toolbox,
    command: Annotated[str, Meta(description="A bash command or script.")],
    folder: Annotated[str, Meta(description="Load only this folder, if there are too many.")] = "",
) -> str:
    """Run bash in the folder of the shared files. What it changes there is saved when it ends.

    Use relative paths. It has the usual text commands, and no network or other programs. Each
    call starts afresh: variables, empty folders, links and files elsewhere are not kept.
    """
    return str(run_shell(_files(box), command, folder))


FILE_TOOLS = tuple(
    Tool(function, NAMESPACE)
    for function in (
        *(ambit_read_file, ambit_write_file, ambit_edit_file, ambit_append_file),
        *(ambit_resolve_file, ambit_delete_file, ambit_rename_file),
        *(ambit_list_files, ambit_grep, ambit_blame),
    )
)
SHELL_TOOL = Tool(ambit_shell, NAMESPACE)
"""It needs the `shell` extra."""
