import random

from agentambit.documents import Documents


def authors(docs, path="f"):
    return [(line.text, line.agent_id, line.version) for line in docs.blame(path)]


def test_each_line_has_its_write(team, clock):
    warren, qin, tony = team
    warren.write("f", "\ufeffone\r\ntwo\r\nthree")
    clock.advance(hours=1)
    qin.edit("f", "two", "2")
    tony.append("f", "\nfour\n")
    assert authors(tony) == [
        ("one", "warren", 1), ("2", "qin", 2), ("three", "warren", 1), ("four", "tony", 3),
    ]  # fmt: skip
    line = tony.blame("f")[1]
    assert (line.number, line.session_id, line.written_at) == (2, "qin-1", clock())


def test_through_a_merge(team):
    warren, qin, tony = team
    tony.write("f", "a\nb\nc\n")
    warren.read("f"), qin.read("f")
    warren.write("f", "A\nb\nc\n")
    assert qin.write("f", "a\nb\nC\n").merged
    assert authors(tony) == [("A", "warren", 2), ("b", "tony", 1), ("C", "qin", 3)]


def test_through_renames_and_not_through_a_delete(team):
    warren, qin, tony = team
    tony.write("f", "a\n")
    tony.delete("f")
    warren.append("f", "a\n")
    qin.rename("f", "g")
    tony.append("g", "b\n")
    qin.rename("g", "f")
    assert authors(qin) == [("a", "warren", 3), ("b", "tony", 2)]
    assert [line.path for line in qin.blame("f")] == ["f", "g"]


def test_a_reason_that_leads_in_a_circle(trio):
    agent = trio[0].agent
    agent.commit([agent.stage("docs/f", "a\n", reason="renamed from version 1 of f")])
    assert authors(trio[1]) == [("a", "warren", 1)]


def test_trimmed_history_names_nobody(ws, team):
    for docs in [*team, *team]:
        docs.append("f", f"{docs.agent.agent_id}\n")
    ws.declare("docs", keep_versions=2)
    ws.sweep()
    assert [line[1:] for line in authors(team[0])] == [*[(None, 5)] * 5, ("tony", 6)]


def test_erased_history_names_nobody(ws):
    ws.declare("docs", policy="shared")
    for name in ("warren", "qin", "tony", "pia"):
        docs = Documents(ws.agent(name, user_id=name))
        docs.append("f", f"{name}\n")
    ws.erase(user_id="qin")
    assert [line[1:] for line in authors(docs)] == [("warren", 1), (None, 3), (None, 3), ("pia", 4)]


def test_a_file_made_again_after_an_erasure_has_its_author(ws, team):
    team[0].write("f", "a\n")
    ws.erase("docs/f")
    team[1].write("f", "a\n")
    assert [line.agent_id for line in team[2].blame("f")] == ["qin"]


def test_random_histories_that_span_pages(trio):
    chance, lines = random.Random(1), []
    for version in range(1, 301):
        docs, at = chance.choice(trio), chance.randrange(len(lines) + 1)
        added = [
            (f"{version}.{n}", docs.agent.agent_id, version) for n in range(chance.randrange(4))
        ]
        lines[at : at + chance.randrange(3)] = added
        docs.update("f", lambda _: "".join(f"{text}\n" for text, *_ in lines))
    assert authors(trio[0]) == lines


def test_a_page_of_history_is_not_a_read_of_the_value(team):
    for line in "abcd":
        team[0].append("f", line)
    agent = team[1].agent
    assert [entry.value for entry in agent.history("docs/f", after=1, upto=3)] == ["abc", "ab"]
    assert agent.seen("docs/f") is None


def test_changing_the_line_ends_takes_no_line_over(file_ws):
    warren, qin = (Documents(file_ws.agent(name)) for name in ("warren", "qin"))
    warren.write("f", "a\r\nb\r\n")
    qin.update("f", lambda _: "a\nB\n")
    assert [line.agent_id for line in qin.blame("f")] == ["warren", "qin"]
