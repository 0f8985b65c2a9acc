"""`AmbitBackend` answers as deepagents' own backends do."""

import dataclasses
import random

import pytest

pytest.importorskip("deepagents", "0.7.32")

from deepagents.backends import (
    CompositeBackend,
    FilesystemBackend,
    LocalShellBackend,
    StateBackend,
    StoreBackend,
)
from deepagents.backends.utils import compile_grep_include_glob
from langgraph.store.memory import InMemoryStore

from agentambit import InvalidInput, Unavailable, acting_as
from agentambit_langchain import AmbitBackend
from agentambit_langchain.files.globs import matching

PNG = b"\x89PNG\r\n\x1a\n\xff\x00"
CALLS = [
    ("ls", "/"),
    ("read", "/a.md"),
    ("edit", "/a.md", "x", "y"),
    ("write", "/a.md", "one\ntwo\ntwo\nnaïve"),
    ("write", "/plans/q3.md", "two\n"),
    ("write", "/plans/old/q1.txt", "a.*b\n"),
    ("write", "/plans-b/x.md", "two"),
    ("write", "/.hidden/h.md", "secret"),
    ("upload_files", [("/logo.png", PNG), ("/up.txt", "é\n".encode())]),
    *(("read", "/a.md", *window) for window in [(), (1, 2), (3, 9), (4, 1), (-3, 1), (0, 0)]),
    ("read", "/plans"),
    ("read", "/"),
    ("read", "/logo.png"),
    ("download_files", ["/logo.png", "/up.txt", "/none", "/plans"]),
    *(("ls", path) for path in ("/", "/plans", "/plans/", "/none", "/a.md")),
    *(("edit", "/a.md", old, "2") for old in ("", "absent", "two", "naïve\n", "one")),
    ("edit", "/a.md", "two", "2", True),
    ("read", "/a.md"),
    *(("glob", each) for each in ("*.md", "/*.md", "**/*.{md,txt}", "plans/*", "q[0-2].*", "")),
    ("glob", "old/*", "/plans"),
    ("glob", "*", "/none"),
    *(("grep", text) for text in ("two", ".*", "absent", "TWO", "o", "ve", "2\n2")),
    ("grep", "two", "/plans"),
    ("grep", "two", "/plans/q3.md"),
    ("grep", "two", "/", "q*.md"),
    ("grep", "two", "/none"),
    ("delete", "/plans"),
    ("delete", "/up.txt"),
    ("glob", "**"),
    ("write", "/up.txt", "again"),
    ("read", "/up.txt"),
    ("write", "/up.txt", "form\ffeed\u2028and more\n\n"),
    ("read", "/up.txt"),
]
MISTAKES = [
    ("delete", "/none"),
    ("edit", "/logo.png", "PNG", "x"),
    ("glob", "../*"),
    ("glob", "{a,b}" * 12),
    ("grep", "two", "/", "../*"),
]


def plain(answer):
    """Without its times, the order of what was found, and the size of a binary file."""
    if dataclasses.is_dataclass(answer):
        answer = vars(answer)
    if isinstance(answer, list):
        return sorted(map(plain, answer), key=str)
    if isinstance(answer, dict):
        skipped = {"modified_at", "created_at", answer.get("path") == "/logo.png" and "size"}
        return {name: plain(value) for name, value in answer.items() if name not in skipped}
    return answer


def in_memory():
    return StoreBackend(store=InMemoryStore(), namespace=lambda runtime: ("files",))


@pytest.fixture(params=["bare", "wrapping"])
def pair(request, file_ws, tmp_path):
    if request.param == "bare":
        return AmbitBackend(workspace=file_ws), in_memory()
    for name in ("ours", "stock"):
        (tmp_path / name).mkdir()
    ours, stock = (FilesystemBackend(tmp_path / name) for name in ("ours", "stock"))
    return AmbitBackend(ours, file_ws), stock


async def test_the_same_calls_get_the_same_answers_sync_and_async(pair, file_ws):
    ours, stock = pair
    for number, (name, *arguments) in enumerate(CALLS + MISTAKES):
        if number % 2:
            answer = await getattr(ours, f"a{name}")(*arguments)
        else:
            answer = getattr(ours, name)(*arguments)
        expected = getattr(stock, name)(*arguments)
        if number < len(CALLS):
            assert plain(answer) == plain(expected), (name, arguments)
        else:
            assert answer.error and expected.error
    assert file_ws.violations() == []


def test_under_a_route_on_every_store(ws):
    ours, stock = (
        CompositeBackend(in_memory(), {"/": backend})
        for backend in (AmbitBackend(workspace=ws), in_memory())
    )
    for name, *arguments in CALLS:
        assert plain(getattr(ours, name)(*arguments)) == plain(getattr(stock, name)(*arguments))


@pytest.mark.parametrize(("most", "count", "is_cut"), [(0, 0, 1), (2, 2, 1), (3, 3, 0), (9, 3, 0)])
def test_grep_stops_at_its_count(pair, most, count, is_cut):
    pair[0].write("/a", "x\nx\nx\n")
    result = pair[0].grep("x", max_count=most)
    assert (len(result.matches), result.truncated) == (count, is_cut)


def test_line_ends_survive_an_edit_that_quotes_what_read_showed(pair):
    backend = pair[0]
    backend.upload_files([("/a.txt", b"one\r\ntwo\r\nthree")])
    assert backend.read("/a.txt").file_data["content"] == "one\ntwo\nthree"
    assert backend.edit("/a.txt", "one\ntwo", "1\n2").occurrences == 1
    assert backend.edit("/a.txt", "three", "3\n4").occurrences == 1
    assert backend.download_files(["/a.txt"])[0].content == b"1\r\n2\r\n3\r\n4"


@pytest.mark.parametrize(
    "path", ["/../x", "a/../../x", "..\\x", "", "/a\0b", "/\ud800", "x" * 2000]
)
def test_a_bad_path_is_an_error_result(pair, path):
    backend = pair[0]
    answers = [
        backend.write(path, "x"),
        backend.read(path),
        backend.edit(path, "x", "y"),
        backend.delete(path),
        *backend.upload_files([(path, b"x")]),
        *backend.download_files([path]),
    ]
    assert all(answer.error for answer in answers)
    assert backend.ls("/").entries == []


def test_text_that_cannot_be_stored_changes_nothing(pair):
    backend = pair[0]
    backend.write("/a", "kept")
    for text in ("\ud800", "x" * 17_000_000):
        assert backend.write("/a", text).error and backend.edit("/a", "kept", text).error
    assert backend.write("/a/b", "x").error
    assert backend.read("/a").file_data["content"] == "kept"


def test_globs_mean_what_they_mean_to_deepagents():
    chance = random.Random(0)
    pieces = [
        *"aab.//*?",
        "**/",
        "/**",
        "[ab]",
        "[!a]",
        "[a-c]",
        "{a,b}",
        "\\*",
        "[[:digit:]]",
        "[",
    ]
    names = "a", "b", "ab", "aab", ".a", "a.b", "1", "*", "["
    keys = ["/".join(chance.choices(names, k=chance.randint(1, 4))) for _ in range(200)]
    for _ in range(600):
        pattern = "".join(chance.choices(pieces, k=chance.randint(1, 5)))
        if ".." not in pattern:
            expected = list(filter(compile_grep_include_glob(pattern), keys))
            assert matching(pattern, "", keys)[0] == expected, pattern


def test_no_pattern_hangs(pair):
    backend = pair[0]
    backend.write("/" + "a" * 200, "a" * 10_000)
    backend.write("/" + "b/" * 40 + "b", "a")
    for pattern in ("*a" * 100 + "c", "**/b/" * 30 + "c", "[" * 900, "*?" * 90 + "c"):
        assert backend.glob(pattern).matches == backend.grep("a", glob=pattern).matches == []
    for pattern in ("{1..999999999999}", "{a,b}" * 150, "*" * 100_000, "{1..999}" + "x" * 900):
        assert "too large" in backend.glob(pattern).error
    assert not backend.glob("{" * 400 + "a,b" + "}" * 400).matches
    assert backend.grep("(a+)+b").matches == []


def test_refusals_and_outages_are_results(file_ws, monkeypatch):
    backend = AmbitBackend(workspace=file_ws)
    backend.write("/a", "x")
    file_ws.declare("deepagents", agents=["warren"], on_bleed="block")

    def errors():
        answers = [
            *(backend.ls("/"), backend.glob("*"), backend.grep("x"), backend.read("/a")),
            *(backend.write("/a", "y"), backend.edit("/a", "x", "y"), backend.delete("/a")),
            *(*backend.upload_files([("/a", b"y")]), *backend.download_files(["/a"])),
        ]
        return {answer.error.split()[0] for answer in answers}

    def fail(*arguments):
        raise Unavailable("the disk has gone")

    with acting_as(agent_id="qin"):
        assert errors() == {"REFUSED,"}
    monkeypatch.setattr(type(file_ws.runner), "run", fail)
    with acting_as(agent_id="warren"):
        assert errors() == {"ERROR:"}
    monkeypatch.undo()


def test_only_a_folder_with_a_root_can_be_wrapped(file_ws, tmp_path):
    loose = FilesystemBackend(tmp_path, virtual_mode=False)
    for backend in (StateBackend(), LocalShellBackend(tmp_path), loose, file_ws):
        with pytest.raises(InvalidInput, match="wraps"):
            AmbitBackend(backend, file_ws)
