import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/post_mortem.py"


def test_one_command_shows_the_whole_chain():
    output = subprocess.check_output([sys.executable, EXAMPLE], text=True)
    assert "desk/decision v1, written after reading by trader" in output
    assert "desk/report v1, written after reading by writer" in output
    assert output.endswith("Run again: trader\n")


def test_trace_as_json_and_resolve_names_who_to_run_again(ambit, team):
    ambit("set market/a x --agent warren")
    ambit("get market/a --agent tony --session s1")
    ambit("set market/a y --agent qin")
    assert ambit.json("trace market/a")["writes"][0]["readers"][0]["session_id"] == "s1"
    assert "tony (session s1)" in ambit("resolve market/a y --agent qin").stdout
    ambit("trace market/never", status=1)
    ambit("trace nonsense", status=2)


def test_seal_and_verify(ambit, team):
    ambit("set market/a x --agent warren")
    digest = ambit("seal").stdout.strip()
    assert "1 sealed event unchanged" in ambit("verify --against", digest).stdout
    (file,) = Path(team.location, ".ambit/audit").iterdir()
    file.write_text(file.read_text().replace("warren", "nobody"))
    assert "seal 1 is broken: among events 1 to 1" in ambit("verify", status=4).stderr


def test_erase_shows_and_asks_first(ambit, team):
    ambit("set notes/a private --agent warren --user u1")
    for answer in ("", "n\n"):
        assert (
            "notes/a [project=/agent=warren]: 1 version"
            in ambit("erase --user u1", input=answer, status=1).stdout
        )
    ambit("erase", status=2)
    ambit("erase --user", "", status=2)
    assert ambit("get notes/a --agent warren").stdout == "private\n"
    ambit("erase --user u1 --by officer", input="y\n")
    ambit("get notes/a --agent warren", status=1)
    assert [event["op"] for event in ambit.json("audit --agent officer")] == ["erase", "erase"]
