import pytest

from agentambit import InvalidInput
from agentambit.documents import searching


@pytest.mark.parametrize(
    ("pattern", "literal", "lines"),
    [
        ("cost", False, [1, 2]),
        (r"^cost: \d+$", False, [1]),
        ("a+b", False, [2, 3]),
        ("a+b", True, [2]),
        ("f(", False, [4]),
        ("(?i)COST", False, [1, 2]),
        ("", False, [1, 2, 3, 4]),
    ],
)
def test_patterns(trio, pattern, literal, lines):
    trio[0].write("f", "\ufeffcost: 12\r\ncost: a+b\r\naab\r\nf(x)\r\n")
    assert [match.line for match in trio[0].grep(pattern, literal=literal)] == lines


def test_bad_patterns_are_errors(trio, monkeypatch):
    docs = trio[0]
    docs.write("f", "a" * 100 + "!")
    for pattern in ["(b", "b{99999999999999999999}", "(" * 5000, "b" * 20_000, "\ud800", None]:
        with pytest.raises(InvalidInput):
            docs.grep(pattern)
    monkeypatch.setattr(searching, "_DEADLINE_SEC", 0.3)
    with pytest.raises(InvalidInput, match="did not finish"):
        docs.grep("(a+)+$")


def test_a_hit_in_a_disputed_file_has_its_notice(trio):
    warren, qin, tony = trio
    warren.write("calm", "sell\n")
    warren.write("plan", "buy\n")
    qin.write("plan", "sell\n")
    calm, plan = tony.grep("sell")
    assert calm == ("calm", 1, "sell", None)
    assert "DISPUTED" in plan.notice and "buy" in plan.notice
