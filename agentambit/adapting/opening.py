"""Finding an adapter's workspace, and sharing it between the adapters of one process."""

from __future__ import annotations

import logging
import os
from contextlib import suppress
from pathlib import Path

from agentambit._util import disk
from agentambit.client.workspace import Location, Workspace, find_workspace, is_url
from agentambit.errors import InvalidInput, Unavailable

log = logging.getLogger("agentambit")

WorkspaceLike = Workspace | Location | None
_opened: dict[str, tuple[int | None, Workspace]] = {}


def open_workspace(workspace: WorkspaceLike, may_create: bool = True) -> Workspace:
    """Open a workspace, or with `may_create` make one if there is none.

    Adapters that name one place share one `Workspace`, and so what their handles have read.
    """
    if isinstance(workspace, Workspace):
        return workspace
    if not isinstance(workspace, str | os.PathLike | None):
        raise InvalidInput(
            f"workspace takes a Workspace, a folder or a URL, not {type(workspace).__name__}"
        )
    # A workspace named by the environment must exist: creating it would hide a missing mount.
    may_create &= workspace is not None or not os.environ.get("AMBIT_WORKSPACE")
    location = workspace or find_workspace() or Path.cwd()
    if is_url(location):
        name = f"{location} {os.environ.get('AMBIT_TOKEN')}"
        return _reusable(name) or _opened.setdefault(name, (None, Workspace.open(location)))[1]
    folder = disk.expand(Path(location)).resolve()
    if known := _reusable(str(folder)):
        return known
    try:
        opened = Workspace.open(folder, require_judge=False)  # the adapter may bring one
    except Unavailable as error:
        if folder.is_file() or (folder / "ambit.yaml").exists():
            raise
        if not may_create:
            raise Unavailable(f"{error}; this adapter will not create one by itself") from None
        opened = _create(folder)
    entry = os.stat(opened.location).st_ino, opened
    shared = _reusable(opened.location) or _opened.setdefault(opened.location, entry)[1]
    if shared is not opened:
        opened.close()
    return shared


def _reusable(name: str) -> Workspace | None:
    """The workspace opened under this name, unless it was closed or its folder made anew."""
    inode, known = _opened.get(name, (None, None))
    if known is None or inode is None:
        return known
    with suppress(Unavailable, OSError):
        known.operator().get("_adapters/probe")
        if os.stat(known.location).st_ino == inode:
            return known
    _opened.pop(name, None)
    return None


def _create(folder: Path) -> Workspace:
    workspace = Workspace.init(folder)
    with disk.as_unavailable():
        # Nobody asked for this folder, so it must not end up in their repository.
        (folder / workspace.config.storage.data_dir / ".gitignore").write_text("*\n")
    log.warning("created an Ambit workspace in %s", workspace.location)
    return workspace
