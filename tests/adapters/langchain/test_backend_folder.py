"""`AmbitBackend(wraps=FilesystemBackend(...))`: plain files that people edit too."""

import gc
import os

import pytest

pytest.importorskip("deepagents", "0.7.32")

from deepagents.backends import FilesystemBackend

from agentambit import Workspace, acting_as
from agentambit.documents import Documents
from agentambit.model.requests import Retract
from agentambit.model.retractions import Selection
from agentambit_langchain import AmbitBackend
from tests.adapters.langchain.deep import (
    ENTRY,
    FILE,
    RULES,
    delegates,
    edits,
    meeting,
    plant,
    reads,
    run,
    team,
    text_of,
    writes,
)
from tests.adapters.langchain.support import writers

POSTGRES, RUST = ("Database: undecided", "Database: Postgres"), ("age: undecided", "age: Rust")
BOTH = RULES.replace(*POSTGRES).replace(*RUST)
posix = pytest.mark.skipif(os.name == "nt", reason="it needs links and modes")


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path / "files").mkdir()
    (folder / "AGENTS.md").write_bytes(RULES.encode())
    return folder


@pytest.fixture
def backend(root, file_ws):
    return AmbitBackend(FilesystemBackend(root), file_ws)


def on_disk(root):
    files = (each for each in root.rglob("*") if each.is_file())
    return {each.relative_to(root).as_posix(): each.read_text() for each in files}


def paths(backend):
    """What each way of looking finds, which must be the same."""
    found = sorted(each["path"] for each in backend.glob("**").matches)
    assert found == sorted({each["path"] for each in backend.grep("").matches})
    tops = {"/".join(path.split("/")[:2]) for path in found}
    assert tops == {each["path"].rstrip("/") for each in backend.ls("/").entries}
    return found


def test_the_file_holds_the_merged_text(ws, root):
    backend, meet = AmbitBackend(FilesystemBackend(root), ws), meeting()
    a, b = ([reads(), meet, writes(RULES.replace(*change))] for change in (POSTGRES, RUST))
    run(backend, "lead", delegates("a", "b"), subagents=team(a=a, b=b))
    assert on_disk(root) == {"AGENTS.md": BOTH} and text_of(backend) == BOTH
    assert sorted(writers(ws, "deepagents")) == ["a", "b", "external"] and ws.violations() == []


@pytest.mark.parametrize("turn", [writes(RULES.replace(*RUST)), edits(*RUST)], ids=str)
def test_a_persons_edit_merges_with_a_stale_write(backend, root, file_ws, turn):
    def person():
        (root / "AGENTS.md").write_bytes(RULES.replace(*POSTGRES).encode())

    run(backend, "warren", person, turn, memory=[FILE])
    assert on_disk(root) == {"AGENTS.md": BOTH} and file_ws.violations() == []
    assert writers(file_ws, "deepagents") == ["external", "external", "warren"]


def test_a_persons_edit_of_the_same_line_is_a_clash(backend, root):
    def person():
        (root / "AGENTS.md").write_text(RULES.replace("undecided", "Mongo", 1))

    model = run(backend, "warren", reads(), person, writes(RULES.replace(*POSTGRES)))
    notice = model.last_prompt.partition("DISPUTED")[2]
    assert '"external"' in notice and "Mongo" in notice


def test_a_writer_is_told_that_a_person_had_deleted_the_file(backend, root):
    model = run(backend, "warren", reads(), (root / "AGENTS.md").unlink, writes(BOTH))
    assert "it changed after" in model.last_prompt.partition("DISPUTED")[2]


def test_a_persons_edit_merges_with_a_change_that_had_not_reached_the_file(backend, root, file_ws):
    text_of(backend)
    file_ws.agent("ann").resolve(ENTRY, RULES.replace(*POSTGRES))
    (root / "AGENTS.md").write_bytes(RULES.replace(*RUST).encode())
    assert text_of(backend) == BOTH and on_disk(root) == {"AGENTS.md": BOTH}
    assert file_ws.violations() == []


def test_a_person_can_undo_an_edit_that_another_process_has_just_made(backend, root, file_ws):
    backend.edit(FILE, *RUST)
    (root / "AGENTS.md").write_bytes(RULES.encode())
    assert text_of(AmbitBackend(FilesystemBackend(root), file_ws)) == RULES


def test_a_person_creates_deletes_and_restores_a_file(backend, root, file_ws):
    (root / "new/deep").mkdir(parents=True)
    for _ in range(2):
        (root / "new/deep/a.md").write_text("hello")
        assert paths(backend) == [FILE, "/new/deep/a.md"]
        (root / "new/deep/a.md").unlink()
        assert paths(backend) == [FILE] and backend.ls("/new/deep").entries == []
    history = file_ws.agent("ann").history("deepagents/new/deep/a.md")
    assert [(e.agent_id, e.deleted) for e in history] == [
        ("external", True),
        ("external", False),
    ] * 2


def test_listing_takes_nothing_into_ambit(backend, file_ws):
    assert backend.ls("/").entries and backend.glob("*").matches and not backend.grep("zz").matches
    assert writers(file_ws, "deepagents") == []


def test_changes_by_other_routes_reach_the_folder(backend, root, file_ws):
    text_of(backend)
    documents = Documents(file_ws.agent("ann"), "deepagents")
    documents.write("bytes.txt", b"plain")
    file_ws.agent("ann").set("deepagents/../escape", "x")
    documents.delete(FILE)
    assert [each["path"] for each in backend.ls("/").entries] == ["/bytes.txt"]
    assert on_disk(root) == {"bytes.txt": "plain"} and not (root.parent / "escape").exists()
    assert "external" not in writers(file_ws, "deepagents")[1:]


def test_files_that_were_there_wait_for_adoption(backend, root):
    (root / "bob.md").write_text("Bob's")
    with acting_as(project_id="alpha"):
        assert paths(backend) == [] and "not found" in backend.read(FILE).error
        assert "adopt" in backend.write(FILE, "mine").error and backend.delete("/").error
    adoption = backend.adopt("alpha", by=lambda path: {} if path == FILE else None)
    with acting_as(project_id="alpha"):
        assert adoption.adopted == [ENTRY] and paths(backend) == [FILE]
    assert on_disk(root) == {"AGENTS.md": RULES, "bob.md": "Bob's"}


def test_two_scopes_never_see_each_others_files(root, file_ws):
    backend = AmbitBackend(FilesystemBackend(root), file_ws, project_id="alpha")
    plant(backend, "alpha's", path="/plans/q3.md")
    plant(backend, "alpha's", path="/only/alpha.md")
    with acting_as(project_id="beta"):
        plant(backend, "beta's", path="/plans/q3.md")
        plant(backend, "beta's", path="/beta.md")
        assert paths(backend) == ["/beta.md", "/plans/q3.md"]
        assert backend.grep("alpha").matches == [] and "not_found" in backend.ls("/only").error
    (copy,) = (name for name in on_disk(root) if name.startswith(".ambit"))
    with acting_as(project_id="alpha"):
        assert paths(backend) == [FILE, "/only/alpha.md", "/plans/q3.md"]
        assert backend.read(copy).error and backend.write(copy, "x").error
        assert backend.grep("beta", copy).matches == [] and backend.delete("/").error is None
    assert on_disk(root) == {copy: "beta's", "beta.md": "beta's"}
    (root / copy).write_text("edited")
    with acting_as(project_id="beta"):
        assert text_of(backend, "/plans/q3.md") == "edited"


def test_erasure_reaches_the_files(backend, root, file_ws):
    for user in ("ann", "bob", "cy"):
        with acting_as(user_id=user):
            plant(backend, f"{user}'s", path="/diary.md")
            plant(backend, f"{user}'s", path=f"/{user}/plan.md")
    file_ws.erase(user_id="ann")
    file_ws.erase(user_id="bob")
    assert sorted(on_disk(root).values()) == [RULES, "cy's", "cy's"]
    assert sorted(each.name for each in root.iterdir()) == [".ambit-copies", "AGENTS.md", "cy"]


def test_a_file_that_was_erased_elsewhere_is_never_shown(root, file_ws):
    with acting_as(user_id="ann"):
        plant(AmbitBackend(FilesystemBackend(root), file_ws), "ann's", path="/diary.md")
        gc.collect()  # as if the erasure ran in another process
        file_ws.erase(user_id="ann")
        assert "diary.md" in on_disk(root)
        assert paths(AmbitBackend(FilesystemBackend(root), file_ws)) == []
    assert "diary.md" not in on_disk(root)


@pytest.mark.parametrize("is_replaced_first", [False, True])
def test_erased_text_does_not_come_back_as_a_persons_edit(root, file_ws, is_replaced_first):
    file_ws.declare("deepagents", policy="shared", merge=True)
    with acting_as(user_id="ann"):
        plant(AmbitBackend(FilesystemBackend(root), file_ws), "private\n", "pia", "/a.md")
    gc.collect()
    steps = [
        lambda: file_ws.erase(user_id="ann"),
        lambda: file_ws.agent("bob").resolve("deepagents/a.md", "public\n"),
    ]
    for step in steps[::-1] if is_replaced_first else steps:
        step()
    assert text_of(AmbitBackend(FilesystemBackend(root), file_ws), "/a.md") == "public\n"


@posix
def test_no_link_is_followed(backend, root, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "secret").write_text("secret")
    (root / "folder").symlink_to(outside)
    (root / "file").symlink_to(outside / "secret")
    os.mkfifo(root / "pipe")
    for path in ("/file", "/folder/secret", "/folder/new"):
        assert backend.read(path).error and backend.write(path, "x").error
        assert backend.delete(path).error and backend.grep("secret", path).matches == []
    assert backend.read("/pipe").error and backend.ls("/folder").error
    assert paths(backend) == [FILE] and on_disk(outside) == {"secret": "secret"}


def test_a_read_only_file_is_not_replaced(backend, root, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: path != root / "AGENTS.md")  # even as root
    assert "read-only" in backend.write(FILE, "x").error and text_of(backend) == RULES


def test_a_name_that_another_scope_has_for_a_file_is_an_error(backend, root):
    with acting_as(project_id="beta"):
        assert "in the way" in backend.write(f"{FILE}/a.md", "x").error and paths(backend) == []
    assert on_disk(root) == {"AGENTS.md": RULES}


@posix
def test_a_file_keeps_its_mode(backend, root):
    (root / "AGENTS.md").chmod(0o700)
    backend.edit(FILE, *RUST)
    assert (root / "AGENTS.md").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("storage", ["{}", "{backend: sqlite, data_dir: data, db_path: all.db}"])
def test_a_workspace_in_the_root_is_out_of_reach(root, storage):
    (root / "ambit.yaml").write_text(f"storage: {storage}\n")
    with Workspace.open(root) as workspace:
        backend = AmbitBackend(FilesystemBackend(root), workspace)
        plant(backend, "x", path="/x")
        assert paths(backend) == [FILE, "/x"]
        assert backend.read("/ambit.yaml").error and backend.write("/ambit.yaml", "x").error


def test_a_file_that_is_too_large_spoils_no_other_call(backend, root):
    with (root / "huge.log").open("wb") as file:
        file.truncate(20_000_000)
    (root / "escapes.bin").write_bytes(b"Rules" + b"\1" * 4_000_000)
    assert backend.read("/huge.log").error and backend.read("/escapes.bin").error
    assert len(backend.ls("/").entries) == 3
    assert [each["path"] for each in backend.grep("Rules").matches] == [FILE]


def test_a_retraction_from_elsewhere_reaches_the_prompt_and_the_files(backend, root, file_ws):
    run(backend, "scout", edits(*POSTGRES), writes("POISON", "/tip.md"), memory=[FILE])
    run(backend, "qin", edits(*RUST), writes("Use Postgres", "/plan.md"), memory=[FILE])

    file_ws.runner.run(Retract(Selection(agent_id="scout"), "a poisoned page", "alice"))

    tony = run(backend, "tony", reads("/plan.md"), reads("/tip.md"), memory=[FILE])
    assert "Database: undecided" in tony.last_prompt and "POISON" not in tony.last_prompt
    assert '"deepagents/plan.md" was written after reading' in tony.last_prompt
    assert on_disk(root) == {"AGENTS.md": RULES.replace(*RUST), "plan.md": "Use Postgres"}
