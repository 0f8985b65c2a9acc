"""Running a command over a copy of some files, in bashkit's in-memory shell."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from agentambit.errors import InvalidInput, missing_extra
from agentambit.model.values import printable

ROOT = "/files"
SECONDS = 10
_SCRATCH = frozenset({"/tmp", "/dev", "/proc", "/bin", "/usr"})


class Run(NamedTuple):
    """What a command printed, and the files as it left them."""

    output: str
    status: int
    files: dict[str, bytes]
    strays: list[str]
    """What else it made, which cannot be kept: links, pipes, and files outside the folder."""
    refused: set[str]
    """The files that the shell could not be given, for their names or sizes."""


def run(command: str, files: Mapping[str, bytes]) -> Run:
    """Run a `command` in a new shell that has these `files`, and nothing of the host's."""
    try:
        from bashkit import Bash
    except ModuleNotFoundError:
        raise InvalidInput(missing_extra("shell", "The shell")) from None

    shell = Bash(cwd=ROOT, env={"HOME": ROOT}, timeout_seconds=SECONDS)
    disk = shell.fs()
    stock = dict(_walk(disk, ""))
    disk.mkdir(ROOT, recursive=True)
    for folder in {path.rpartition("/")[0] for path in files} - {""}:
        with suppress(RuntimeError):  # each of its files is then refused
            disk.mkdir(f"{ROOT}/{folder}", recursive=True)
    refused = set()
    for path, data in files.items():
        try:
            disk.write_file(f"{ROOT}/{path}", data)
        except RuntimeError:
            refused.add(path)
    done = shell.execute_sync(command)
    if done.error:  # it was stopped half-way, or never began
        raise InvalidInput(f"the command did not finish: {printable(done.error[:500])}")
    left, strays = {}, []
    for path, kind in _walk(disk, ""):
        if kind == "file" and path.startswith(f"{ROOT}/"):
            left[path.removeprefix(f"{ROOT}/")] = disk.read_file(path)
        elif path not in stock:
            strays.append(path)
    output = "\n".join(filter(None, [done.stdout.removesuffix("\n"), done.stderr.rstrip("\n")]))
    return Run(output, done.exit_code, left, strays, refused)


def _walk(disk: Any, folder: str) -> Iterator[tuple[str, str]]:
    """The path and type of everything under a folder that is not itself one."""
    for child in disk.read_dir(folder or "/"):
        path, kind = f"{folder}/{child['name']}", child["metadata"]["file_type"]
        if kind != "directory":
            yield path, kind
        elif path not in _SCRATCH:
            yield from _walk(disk, path)
