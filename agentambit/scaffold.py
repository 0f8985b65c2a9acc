"""Creating a workspace. Nothing that exists is overwritten."""

from __future__ import annotations

import os
from pathlib import Path

from agentambit import disk
from agentambit.config import FILE_NAME, Backend, parse
from agentambit.errors import InvalidInput
from agentambit.names import new_id
from agentambit.values import encode

_TEMPLATE = """\
# Agent Ambit's policy. Running agents follow an edit within a second.
storage:
  backend: {backend}
  data_dir: .ambit
{extra}namespaces:
"""


def create(folder: Path, backend: str = "file", dsn: str | None = None) -> bool:
    """Write a starting `ambit.yaml`. Returns False if the folder already has one."""
    if backend not in list(Backend):
        raise InvalidInput(f"backend cannot be {backend!r}; choose from {', '.join(Backend)}")
    if dsn is not None and backend != Backend.POSTGRES:
        raise InvalidInput("a dsn goes with the postgres backend")
    extra = "  db_path: .ambit/ambit.db\n" if backend == Backend.SQLITE else ""
    folder = folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise InvalidInput(f"{folder} is a file, and a workspace is a folder")
    created = _write_new(folder / FILE_NAME, _TEMPLATE.format(backend=backend, extra=extra))
    if not created and backend != Backend.FILE:
        existing = parse.locate(folder)[1].storage.backend
        if existing != backend:
            raise InvalidInput(f"{folder} already uses {existing}: `ambit migrate` changes that")
    return created


def point(folder: Path, workspace: Path) -> bool:
    """Leave an `ambit.yaml` that points at a workspace, unless the folder already has one."""
    return _write_new(folder / FILE_NAME, f"workspace: {bytes(encode(str(workspace))).decode()}\n")


def _write_new(file: Path, text: str) -> bool:
    if file.exists():
        return False
    with disk.as_unavailable():
        file.parent.mkdir(parents=True, exist_ok=True)
        # Linking fails if the name is taken, so one racing process wins, with a whole file.
        draft = file.with_name(f".{new_id()}.tmp")
        disk.replace_durably(draft, text.encode())
        try:
            os.link(draft, file)
        except FileExistsError:
            return False
        finally:
            draft.unlink()
        disk.sync_path(file.parent)
    return True
