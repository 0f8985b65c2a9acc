"""The line matcher and the three-way merge, on examples, on random edits, and beside git."""

import random
import shutil
import subprocess
from itertools import count

import pytest

from agentambit.model import matching, parts
from agentambit.model.matching import changed_lines, changed_text, split_lines
from agentambit.model.merge import merge
from agentambit.model.parts import ABSENT, differences
from agentambit.model.patches import patch_between, patched

FRESH = count()


def merged(base, earlier, later):
    """The merged value, and the earlier side of each clash."""
    clashes = []
    return merge(base, earlier, later, clashes.append), [each.earlier for each in clashes]


def some_lines(chance, size, repeats):
    """Lines, of which about the share `repeats` are blank or otherwise common."""
    common = ["\n", "\n", "---\n", "- done\n"]
    return [
        chance.choice(common) if chance.random() < repeats else f"line {next(FRESH)}\n"
        for _ in range(size)
    ]


def randomly_edited(chance, lines, repeats, edits=3):
    lines = list(lines)
    for _ in range(chance.randint(1, edits)):
        at = chance.randint(0, len(lines))
        new = some_lines(chance, chance.randint(0, 3), repeats)
        lines[at : at + chance.choice([0, 0, 1, 1, 2])] = new
    return lines


def three_texts(seed, repeats):
    chance = random.Random(seed)
    base = some_lines(chance, chance.randint(0, 40), repeats)
    sides = [randomly_edited(chance, base, repeats) for _ in "ab"]
    texts = ["".join(lines) for lines in (base, *sides)]
    if chance.random() < 0.2:
        texts = [text.removesuffix("\n") if chance.random() < 0.8 else text for text in texts]
    return [text.replace("\n", "\r\n") for text in texts] if chance.random() < 0.2 else texts


def by_git(folder, base, earlier, later):
    """What `git merge-file` makes of the texts, or None if it finds a conflict."""
    for name, text in {"earlier": earlier, "base": base, "later": later}.items():
        (folder / name).write_bytes(text.encode())
    command = ["git", "merge-file", "-p", "earlier", "base", "later"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    return None if done.returncode else done.stdout.decode()


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("repeats", [0.2, 0.9, 1])
def test_it_agrees_with_git_wherever_git_merges_cleanly(tmp_path, repeats):
    clean = 0
    for seed in range(200):
        texts = three_texts(seed, repeats)
        if (expected := by_git(tmp_path, *texts)) is not None:
            assert merged(*texts) == (expected, []), seed
            clean += 1
    assert clean > 100


@pytest.mark.parametrize("repeats", [0, 0.3, 0.8])
def test_an_added_line_is_in_the_value_once_or_in_a_clash(repeats):
    for seed in range(1500):
        base, earlier, later = texts = three_texts(seed, repeats)
        value, clashes = merged(*texts)
        shown = [
            line for text in (value, *clashes) if text is not ABSENT for line in text.splitlines()
        ]
        for line in {*earlier.splitlines(), *later.splitlines()} - {*base.splitlines()}:
            assert shown.count(line) == 1 if line.startswith("line") else line in shown or not line


def test_no_added_line_is_lost_among_headings_and_moves():
    def changed(lines):
        lines, at, to = list(lines), chance.randrange(12), chance.randrange(12)
        moved, lines[at : at + 3] = lines[at : at + 3], []
        lines[to:to] = moved
        kinds = ["# Log\n", "## Log\n", "\n", "```\n", "# own {}\n", "- own {}\n", "own {}\n"]
        new = [chance.choice(kinds).format(next(FRESH)) for _ in range(chance.choice([1, 6]))]
        at = chance.choice([at, len(lines)])
        lines[at : at + 1] = new
        return lines

    chance, base = random.Random(0), [f"line {n}\n" for n in range(12)]
    for _ in range(500):
        earlier, later = changed(base), changed(base)
        value, clashes = merged(*map("".join, (base, earlier, later)))
        shown = value.splitlines() + clashes
        assert all(shown.count(line[:-1]) == 1 for line in earlier + later if "own" in line)


@pytest.mark.parametrize(
    ("base", "earlier", "later", "expected"),
    [
        ("a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"),
        ("a\n", "a\nx\n", "a\ny\n", "a\nx\ny\n"),
        ("a\n", "a\nsame\nx\n", "a\nsame\ny\n", "a\nsame\nx\ny\n"),
        ("a\n", "a\n- x\n- same\n", "a\n- y\n- same\n", "a\n- x\n- same\n- y\n"),
        ("", "Acme\n- approved\n", "Zen\n- approved\n", "Acme\n- approved\nZen\n- approved\n"),
        ("", "Ann\nRole: admin\n", "Bo\nRole: admin\n", "Ann\nRole: admin\nBo\nRole: admin\n"),
        ("# Yes\n", "# Yes\n\n# No\n- x\n", "# Yes\n- y\n", "# Yes\n- y\n\n# No\n- x\n"),
        ("", "# A\nx\n\n# B\nv\n", "# A\ny\n\n# B\nw\n", "# A\nx\ny\n\n# B\nv\nw\n"),
        ("", "# A\n## Log\nx\n", "# B\n## Log\nx\n", "# A\n## Log\nx\n# B\n## Log\nx\n"),
        ("", "```\n# c\nx\n```\n", "y\n", "```\n# c\nx\n```\ny\n"),
        ("a\nb\nc\nd\n", "b\nc\nd\na\n", "A\nb\nc\nd\n", "b\nc\nd\nA\n"),
        ("a\nb\nc\nd\n", "A\nb\nc\nd\n", "b\nc\nd\na\n", "b\nc\nd\nA\n"),
        ("a\r\nb\r\nc\r\n", "A\r\nb\r\nc\r\n", "a\nb\nC\n", "A\r\nb\r\nC\r\n"),
        ("a\r\nb\r\nc\r\n", "A\nb\nc\n", "a\r\nb\r\nC\r\n", "A\nb\nC\n"),
        ("a\nb\n", "a\nB\nx\n", "a\nB\ny\n", "a\nB\nx\ny\n"),
        ("a\nb\n", "a\nnew\nzzz\n", "a\nzzz\n", "a\nnew\nzzz\n"),
        (
            "a\nstatus: open\n",
            "a\nx\nstatus: shut\n",
            "a\nstatus: open\ny\n",
            "a\nx\nstatus: shut\ny\n",
        ),
        ("a\nb\nc\n", "a\n", "a\nb\nx\nc\n", "a\nx\n"),
        ("a\n", "a\n\n# X\n- ok\n", "a\n\n# Y\n- ok\n", "a\n\n# X\n- ok\n\n# Y\n- ok\n"),
        ("a\n", "a\n- x\n  ok\n", "a\n- y\n  ok\n", "a\n- x\n  ok\n- y\n  ok\n"),
        ("", "```sh\nx\n```\n", "```sh\ny\n```\n", "```sh\nx\n```\n```sh\ny\n```\n"),
        (ABSENT, "# Notes\n\nx\n", "# Notes\n\ny\n", "# Notes\n\nx\ny\n"),
        ("a\nb", "a\nb\nx", "a\nb\ny", "a\nb\nx\ny"),
        ("a", "a\nx", "a\ny\n", "a\nx\ny\n"),
        ("a\r\nb", "a\r\nb\r\nx", "a\r\nb\r\ny", "a\r\nb\r\nx\r\ny"),
        ("a", "a\r\nx", "a\r\ny", "a\r\nx\r\ny"),
        ("a\r\nb\nc", "A\r\nb\nc", "a\r\nb\nC", "A\r\nb\nC"),
        ("a\nb\r\nc", "a\nb\r\nc\nx", "a\nb\r\nc\r\ny", "a\nb\r\nc\nx\r\ny"),
        ("a\x0cb\nc\n", "A\x0cb\nc\n", "a\x0cb\nC\n", "A\x0cb\nC\n"),
        ({"a": 1, "b": 1, "c": 1}, {"a": 2, "b": 1}, {"a": 1, "b": 3, "c": 1}, {"a": 2, "b": 3}),
        ({"t": "a\nb"}, {"t": "A\nb"}, {"t": "a\nB"}, {"t": "A\nB"}),
        ({}, {"o": {"x": 1}}, {"o": {"y": 1}}, {"o": {"x": 1, "y": 1}}),
        ({"a": 1, "b": 1}, {"a": True, "b": 1}, {"a": 1, "b": 2}, {"a": True, "b": 2}),
        ([1], [1, 2, 3], [1, 4, 3], [1, 2, 3, 4]),
        ([1, 2], [0, 1, 2], [1, 2, 2], [0, 1, 2, 2]),
        (None, [{"a": 1, "b": 2}], [{"b": 2, "a": 1}, 5], [{"a": 1, "b": 2}, 5]),
    ],
)
def test_changes_that_combine(base, earlier, later, expected):
    assert repr(merged(base, earlier, later)) == repr((expected, []))


@pytest.mark.parametrize(
    ("base", "earlier", "later", "expected", "lost"),
    [
        ("a\nb\nc\n", "A\nB\nc\n", "a\nX\nC\n", "A\nX\nC\n", "B"),
        ("a\nb\n", "a\nB\nx\n", "a\nC\ny\n", "a\nC\nx\ny\n", "B"),
        ("a\nb\n", "a\n", "a\nB\n", "a\nB\n", ABSENT),
        ("a\nb\n", "a\nB\n", "a\n", "a\n", "B"),
        ("a\nb\nc\n", "aa\nx\nb\nc\n", "b\nc\na\n", "x\nb\nc\na\n", "aa"),
        ("a\nb\n", "a\nB\n", "a\nC\n", "a\nC\n", "B"),
        ("a\r\nb", "a\r\nB", "a\r\nC", "a\r\nC", "B"),
        (ABSENT, "bullish", "neutral", "neutral", "bullish"),
        ({"a": 1, "b": 1}, {"a": 2, "b": 2}, {"b": 1}, {"b": 2}, 2),
        ({"n": 1}, {"n": 2}, {"n": 2}, {"n": 2}, 2),
        ([1, 2], [1, 3], [1, 2, 4], [1, 2, 4], [1, 3]),
        ({}, {"base64": "AA=="}, {"t": 1}, {"t": 1}, {"base64": "AA=="}),
    ],
)
def test_changes_that_clash(base, earlier, later, expected, lost):
    assert merged(base, earlier, later) == (expected, [lost])


def applied(old, new, hunks):
    pieces, at = [], 0
    for start, end, new_start, new_end in hunks:
        assert at <= start <= end
        pieces += [*old[at:start], *new[new_start:new_end]]
        at = end
    return [*pieces, *old[at:]]


@pytest.mark.parametrize("repeats", [0, 0.5, 1])
def test_hunks_and_patches_rebuild_the_new_text(monkeypatch, repeats):
    monkeypatch.setattr(matching, "LONG_TEXT", 64)
    monkeypatch.setattr(matching, "_SAMPLE", 12)
    for seed in range(100):
        chance = random.Random(seed)
        old = some_lines(chance, chance.randint(0, 200), repeats)
        new = randomly_edited(chance, old, repeats, chance.choice([3, 80]))
        if seed % 10 == 0:
            chance.shuffle(new)
        assert applied(old, new, changed_lines(old, new)) == new
        before, after = "".join(old), "".join(new)
        hunks = changed_text(before, after)
        assert "".join(applied(before, after, hunks)) == after
        assert all(not at or before[at - 1] == "\n" for hunk in hunks for at in hunk[:2])
        one, other = {"t": before[:-1], "l": old, "x": 1}, {"t": after, "l": new, "y": None}
        assert patched(one, patch_between(one, other)) == other
        assert split_lines(after) == new


def test_a_search_that_runs_out_still_matches_lines_in_order(monkeypatch):
    monkeypatch.setattr(matching, "_FAR", 2)
    monkeypatch.setattr(matching, "_NEAR", 2)
    for seed in range(500):
        chance = random.Random(seed)
        old, new = (chance.choices(range(2 + seed % 20), k=chance.randint(0, 30)) for _ in "ab")
        assert applied(old, new, changed_lines(old, new)) == new


def test_a_line_that_both_add_to_a_long_run_of_its_like_is_added_once():
    run = "b\n" + "- done\n" * 10_000
    value, clashes = merged(f"a\n{run}", f"A\n{run}- done\n", f"a\n{run}- done\n")
    assert (value[0], value.count("done"), clashes) == ("A", 10_001, [])


def test_long_texts_differ_in_the_same_places_as_short_ones(monkeypatch):
    monkeypatch.setattr(matching, "LONG_TEXT", 64)
    monkeypatch.setattr(matching, "_SAMPLE", 12)
    for seed in range(300):
        chance = random.Random(seed)
        old = some_lines(chance, chance.randint(1, 100), 0)
        texts = "".join(old), "".join(randomly_edited(chance, old, 0))
        found = []
        for limit in (0, 10**9):
            monkeypatch.setattr(parts, "LONG_TEXT", limit)
            found.append(list(differences(*texts)))
        assert found[0] == found[1], seed
