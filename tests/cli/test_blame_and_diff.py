import json

import pytest

from agentambit.documents import Documents

LINES = [f"line {n}\n" for n in range(1, 13)]


@pytest.fixture
def run(file_ws, ambit):
    warren, qin = (Documents(file_ws.agent(name, "s1", "alpha")) for name in ("warren", "qin"))
    warren.write("plan.md", "".join(LINES))
    qin.edit("plan.md", "line 2\n", "\x1b[2Jtwo\r\n")
    warren.append("plan.md", "end")
    warren.agent.set("docs/limits", {"size": {"max": 5, "min": 1}, "desks": ["a"]})
    qin.agent.update("docs/limits", lambda _: {"desks": ["a", "b"], "size": {"max": 9, "min": 1}})

    def run(*arguments, project="alpha", **options):
        where = "--workspace", file_ws.location, "--project", project
        done = ambit(*map(str, arguments), *where, **options)
        return done.stdout or done.stderr

    return run


def test_blame(run):
    rows = run("blame", "docs/plan.md").splitlines()
    assert rows[2].split()[:2] + rows[2].split()[-3:] == ["2", "2", "qin", "s1", "\\x1b[2Jtwo"]
    lines = json.loads(run("blame", "docs/limits", "--json", "--agent", "tony"))
    assert [(line["text"], line["agent_id"]) for line in lines] == [
        ('desks[]: "a"', "warren"),
        ('desks[]: "b"', "qin"),
        ("size.max: 9", "qin"),
        ("size.min: 1", "warren"),
    ]


def test_diff(run):
    old, new, *rest = run("diff", "docs/plan.md", 1).splitlines()
    assert "version 1, written by warren" in old and "version 3" in new
    assert rest == [
        *("@@ -1,5 +1,5 @@", " line 1", "-line 2", "+\\x1b[2Jtwo\\r"),
        *(" line 3", " line 4", " line 5", "@@ -10,3 +10,4 @@", " line 10", " line 11"),
        *(" line 12", "+end", "\\ No newline at end of file"),
    ]
    assert json.loads(run("diff", "docs/plan.md", "--json")) == [
        {"change": "added", "line": 13, "text": "end"}
    ]
    assert "-size.max: 9\n+size.max: 5" in run("diff", "docs/limits", 2, 1)
    assert "No differences" in run("diff", "docs/limits", 2, 2)


def test_diff_of_a_deleted_key(run):
    run("delete", "docs/limits", "--agent", "qin")
    assert "deleted by qin" in (output := run("diff", "docs/limits")) and "+0,0" in output


def test_what_is_not_there(run):
    for command in ("blame", "diff"):
        assert "line" not in run(command, "docs/plan.md", project="beta", status=1)
    assert "version 9 is not stored" in run("diff", "docs/plan.md", 9, status=1)
