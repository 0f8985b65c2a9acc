"""Deep agents on `AmbitBackend`, wired as docs/deepagents.md shows."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("deepagents", "0.7.32")

from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend, StateBackend
from deepagents.middleware.summarization import SummarizationMiddleware
from langgraph.checkpoint.memory import InMemorySaver

from agentambit import Workspace, acting_as
from agentambit_langchain import AmbitBackend, AmbitStore, memory_tools
from tests.adapters.langchain.deep import (
    ENTRY,
    FILE,
    RULES,
    Model,
    delegates,
    edits,
    meanwhile,
    meeting,
    plant,
    reads,
    run,
    team,
    text_of,
    writes,
)
from tests.adapters.langchain.support import GO, as_if_in_another_process, thread, writers
from tests.test_docs import blocks

POSTGRES = "Database: undecided", "Database: Postgres"
MONGO = "Database: undecided", "Database: Mongo"
RUST = "Language: undecided", "Language: Rust"
BOTH = RULES.replace(*POSTGRES).replace(*RUST)
LOOKS = "ls", {"path": "/"}


@pytest.fixture
def backend(file_ws):
    plant(made := AmbitBackend(workspace=file_ws), RULES)
    return made


def rewrites(*change):
    return writes(RULES.replace(*change))


def dispute(backend, path=FILE):
    plant(backend, RULES.replace(*POSTGRES), "warren", path)
    plant(backend, RULES.replace(*MONGO), "qin", path)


def hears_both(prompt):
    text = prompt if isinstance(prompt, str) else "\n".join(each.text for each in prompt)
    notice = text.partition("DISPUTED")[2]
    return "Postgres" in notice and "Mongo" in notice


# Merging


@pytest.mark.parametrize("is_async", [False, True])
async def test_sub_agents_that_rewrite_different_lines_keep_both(ws, is_async):
    plant(backend := AmbitBackend(workspace=ws), RULES)
    meet = meeting()
    subagents = team(a=[reads(), meet, rewrites(*POSTGRES)], b=[reads(), meet, rewrites(*RUST)])
    lead = create_deep_agent(
        Model(turns=[delegates("a", "b")]), backend=backend, subagents=subagents
    )
    await lead.ainvoke(GO) if is_async else lead.invoke(GO)
    assert text_of(backend) == BOTH and ws.violations() == []
    _, first, second = writers(ws, "deepagents")
    told = {each["name"]: "merged" in each["model"].last_prompt.lower() for each in subagents}
    assert told == {first: False, second: True}


def test_a_clash_is_told_to_its_writer_and_to_the_lead(backend, file_ws):
    meet = meeting()
    subagents = team(a=[reads(), meet, rewrites(*POSTGRES)], b=[reads(), meet, rewrites(*MONGO)])
    lead = run(backend, "lead", delegates("a", "b"), subagents=subagents)
    (violation,) = file_ws.violations()
    (second,) = (each["model"] for each in subagents if each["name"] == violation.agent_id)
    assert hears_both(second.last_prompt) and hears_both(lead.last_prompt)


def test_general_purpose_sub_agents_are_two_writers(backend, file_ws):
    meet, changes = meeting(), [POSTGRES, RUST]

    class Shared(Model):
        def _generate(self, messages, *rest, **options):
            if messages[-1].text == "go":
                turns = [delegates("general-purpose", "general-purpose")]
            elif messages[-1].text == "Do it.":
                turns = [reads()]
            else:
                is_read = messages[-1].name == "read_file"
                turns = [meet, lambda: rewrites(*changes.pop())] if is_read else []
            return Model(turns=turns)._generate(messages)

    create_deep_agent(Shared(), backend=backend).invoke(GO)
    assert text_of(backend) == BOTH and file_ws.violations() == []
    assert writers(file_ws, "deepagents")[1:] == ["general-purpose"] * 2


def test_forked_sub_agents_have_what_their_parent_read(backend, file_ws):
    forks = team(a=[rewrites(*POSTGRES)], b=[rewrites(*RUST)])
    for each in forks:
        each["mode"] = "fork"
        del each["system_prompt"]
    run(backend, "lead", delegates("a", "b"), subagents=forks, memory=[FILE])
    assert text_of(backend) == BOTH and file_ws.violations() == []


def test_a_lead_that_rewrites_its_own_file_keeps_what_its_sub_agent_changed(file_ws):
    backend, subagents = AmbitBackend(workspace=file_ws), team(qin=[reads(), edits(*RUST)])
    run(backend, "lead", writes(RULES), delegates("qin"), rewrites(*POSTGRES), subagents=subagents)
    assert (text_of(backend), file_ws.violations()) == (BOTH, [])


def test_edits_side_by_side_all_land(backend, file_ws):
    plant(backend, "".join(f"{name}: open\n" for name in "abcd"))
    meet = meeting(4)
    subagents = team(**{n: [reads(), meet, edits(f"{n}: open", f"{n}: done")] for n in "abcd"})
    run(backend, "lead", delegates(*"abcd"), subagents=subagents)
    assert text_of(backend).count("done") == 4 and file_ws.violations() == []


def test_the_lead_hears_of_a_delete_that_lost_a_change(backend):
    turns = [reads(), meanwhile(backend, "qin", *MONGO), ("delete", {"file_path": FILE})]
    lead = run(backend, "lead", delegates("a"), subagents=team(a=turns))
    assert "Mongo" in lead.last_prompt.partition("DISPUTED")[2]


@pytest.mark.parametrize(("action", "says"), [("block", "REFUSED"), ("hold", "NOT SAVED YET")])
def test_a_write_that_does_not_land_is_an_error_for_the_model(backend, file_ws, action, says):
    file_ws.declare("deepagents", on_contention=action)
    model = run(backend, "a", reads(), meanwhile(backend, "b", *MONGO), rewrites(*POSTGRES))
    result = model.prompts[-1][-1]
    assert result.status == "error" and says in result.text and "Mongo" in text_of(backend)


# What counts as read


@pytest.mark.parametrize(
    "look",
    [
        LOOKS,
        ("glob", {"pattern": "*.md"}),
        ("grep", {"pattern": "Rules", "output_mode": "content"}),
        edits("absent", "x"),
        edits("# Rules", "# Our rules"),
        reads(offset=500),
        reads(limit=0),
        reads(limit=1),
    ],
    ids=str,
)
def test_only_what_was_shown_counts_as_read(backend, file_ws, look):
    plant(backend, RULES.replace(*MONGO), "qin")
    run(backend, "warren", look, rewrites(*POSTGRES))
    assert hears_both(run(backend, "tony", reads()).last_prompt)
    assert [each.type for each in file_ws.violations()] == ["contention"]


@pytest.mark.parametrize(
    "turns",
    [
        [reads(), rewrites(*POSTGRES)],
        [reads(limit=3), reads(offset=3), rewrites(*POSTGRES)],
        [reads(limit=2), rewrites(*POSTGRES)],
        [reads(limit=2), edits("Mongo", "Postgres")],
    ],
)
def test_replacing_what_was_shown_is_a_remark(backend, file_ws, turns):
    plant(backend, RULES.replace(*MONGO), "qin")
    run(backend, "warren", *turns)
    assert "Mongo" in run(backend, "tony", reads()).last_prompt.partition("NOTE:")[2]
    assert file_ws.violations() == []


def test_a_change_to_a_page_that_was_already_read_is_kept(backend, file_ws):
    change = meanwhile(backend, "qin", *POSTGRES)
    run(backend, "warren", reads(limit=3), change, reads(offset=3), rewrites(*RUST))
    assert text_of(backend) == BOTH and file_ws.violations() == []


def test_an_edit_does_not_show_the_model_the_rest_of_the_file(backend, file_ws):
    ours = RULES.replace("# Rules", "# Ours")
    change = meanwhile(backend, "qin", *POSTGRES)
    turns = change, edits("# Rules", "# Ours"), writes(ours.replace(*RUST))
    run(backend, "warren", *turns, memory=[FILE])
    assert text_of(backend) == BOTH.replace("# Rules", "# Ours") and file_ws.violations() == []


def test_grep_brings_the_notice_of_a_file_that_it_finds(backend):
    dispute(backend)
    model = run(backend, "tony", ("grep", {"pattern": "absent"}), ("grep", {"pattern": "Data"}))
    assert list(map(hears_both, model.prompts)) == [False, False, True]


def test_a_line_that_grep_found_cannot_be_spilled(backend, file_ws):
    secret = "The merger with Larch closes on the ninth of March, at forty a share."
    plant(backend, secret)
    file_ws.declare("deepagents", on_spill="block")
    file_ws.declare("public", policy="shared")
    turns = ("grep", {"pattern": "merger"}), ("ambit_set", {"path": "public/a", "value": secret})
    model = run(backend, "tony", *turns, tools=memory_tools(namespaces=["public"]))
    assert "REFUSED" in model.last_prompt and [v.type for v in file_ws.violations()] == ["spill"]


# Memory and skills


@pytest.mark.parametrize("has_store", [False, True])
def test_a_disputed_memory_file_has_its_notice_in_every_prompt(file_ws, has_store):
    ours = AmbitBackend(workspace=file_ws, project_id="alpha")
    dispute(ours)
    model, saver = Model(turns=[LOOKS]), InMemorySaver()
    lead = create_deep_agent(
        model,
        backend=CompositeBackend(StateBackend(), {"/memories/": ours}),
        memory=[f"/memories{FILE}"],
        checkpointer=saver,
        store=AmbitStore(file_ws) if has_store else None,
    )
    for step in (list, as_if_in_another_process, list):
        lead.invoke(GO, thread("t"))
        step()
    assert list(map(hears_both, model.prompts)) == [True] * 4
    file_ws.agent("ann", project_id="alpha").resolve(ENTRY, RULES)
    lead.invoke(GO, thread("t"))
    assert "DISPUTED" not in model.last_prompt


def test_a_thread_hears_of_a_dispute_that_began_after_it_loaded_its_memory(backend, file_ws):
    plant(backend, "Use Oracle")
    model = Model()
    saver = InMemorySaver()
    for between_turns in (dispute, text_of):
        anew = AmbitBackend(workspace=file_ws)  # as an app makes one for each request
        lead = create_deep_agent(model, backend=anew, memory=[FILE], checkpointer=saver)
        lead.invoke(GO, thread("t"))
        between_turns(backend)
    assert list(map(hears_both, model.prompts)) == [False, True]


def test_a_later_turn_in_another_process_merges_from_the_memory_that_was_loaded(backend, file_ws):
    saver = InMemorySaver()
    options = {"name": "lead", "memory": [FILE], "checkpointer": saver}
    create_deep_agent(Model(), backend=backend, **options).invoke(GO, thread("t"))
    meanwhile(backend, "qin", *POSTGRES)()
    as_if_in_another_process()
    with Workspace.open(file_ws.location) as other:
        model, there = Model(turns=[rewrites(*RUST)]), AmbitBackend(workspace=other)
        create_deep_agent(model, backend=there, **options).invoke(GO, thread("t"))
    assert text_of(backend) == BOTH and file_ws.violations() == []


def test_a_later_turn_in_another_process_merges_from_the_file_that_it_created(file_ws):
    options = {"name": "lead", "checkpointer": InMemorySaver()}

    def take(turn, backend):
        agent = create_deep_agent(Model(turns=[turn]), backend=backend, **options)
        agent.invoke(GO, thread("t"))

    take(writes(RULES), backend := AmbitBackend(workspace=file_ws))
    meanwhile(backend, "qin", *RUST)()
    as_if_in_another_process()
    with Workspace.open(file_ws.location) as other:
        take(rewrites(*POSTGRES), AmbitBackend(workspace=other))
    assert (text_of(backend), file_ws.violations()) == (BOTH, [])


def test_a_withheld_memory_file_is_a_notice_and_the_run_goes_on(backend, file_ws):
    dispute(backend)
    file_ws.declare("deepagents", on_contested_read="block")
    model = run(backend, "tony", LOOKS, ("grep", {"pattern": "Data"}), reads(), memory=[FILE])
    assert "WITHHELD" in model.prompts[0][-1].text and FILE in model.prompts[1][-1].text
    assert "REFUSED" in model.last_prompt and "Mongo" not in model.last_prompt


SKILL = "/skills/sql/SKILL.md"


def skill(about, body):
    return f"---\nname: sql\ndescription: {about}\n---\n{body}\n"


def test_a_listed_skill_has_not_been_read(backend, file_ws):
    plant(backend, skill("Writes queries", "Use Mongo"), "qin", SKILL)
    rewrite = writes(skill("Writes queries", "Use Postgres"), SKILL)
    assert "Writes queries" in run(backend, "warren", rewrite, skills=["/skills/"]).last_prompt
    model = run(backend, "tony", reads(SKILL), skills=["/skills/"])
    assert list(map(hears_both, model.prompts)) == [False, True]


def test_a_disputed_description_of_a_skill_is_told_with_the_list(backend):
    for name, about in (("qin", "For Mongo"), ("warren", "For Postgres")):
        plant(backend, skill(about, "Query."), name, SKILL)
    assert hears_both(run(backend, "tony", skills=["/skills/"]).last_prompt)


# What the middleware offloads


def test_large_results_are_offloaded_and_never_contend(backend, file_ws):
    class SameIds(Model):
        def _generate(self, *arguments, **options):
            result = super()._generate(*arguments, **options)
            for call in result.generations[0].message.tool_calls:
                call["id"] = call["name"]
            return result

    def dump(word: str) -> str:
        """Dump the logs."""
        return f"{word} happened\n" * 10_000

    for name in ("warren", "qin"):
        model = SameIds(turns=[("dump", {"word": name}), reads("/large_tool_results/dump")])
        create_deep_agent(model, [dump], backend=backend, name=name).invoke(GO)
        assert model.prompts[-1][-1].text.count(f"{name} happened") == 100
    assert file_ws.violations() == []


def test_history_is_offloaded_quietly(backend, file_ws):
    summarise = SummarizationMiddleware(
        Model(), backend=backend, trigger=("messages", 4), keep=("messages", 2)
    )
    model = run(backend, "lead", *[reads()] * 4, middleware=[summarise])
    (history,) = backend.ls("/conversation_history").entries
    assert text_of(backend, history["path"]).count("## Summarized at") > 1
    assert file_ws.violations() == [] and "NOTE" not in model.last_prompt


# Scopes


@pytest.mark.parametrize("other", [{"project_id": "beta"}, {"user_id": "bob"}], ids=str)
def test_nothing_crosses_a_project_or_a_user(file_ws, other):
    backend, ann = AmbitBackend(workspace=file_ws), {"project_id": "alpha", "user_id": "ann"}
    with acting_as(**ann):
        dispute(backend)
        dispute(backend, "/secret/plan.md")
    looks = [LOOKS, ("glob", {"pattern": "**"}), ("grep", {"pattern": "Data"}), reads()]
    with acting_as(**ann | other):
        sub = team(a=[looks, edits("Mongo", "x"), ("delete", {"file_path": "/"})])
        lead = run(backend, "lead", looks, delegates("a"), subagents=sub, memory=[FILE])
    heard = lead.last_prompt + sub[0]["model"].prompts[1][-1].text
    assert not any(word in heard for word in ("Mongo", "Postgres", "/secret"))
    with acting_as(**ann):
        assert "Mongo" in text_of(backend)
    assert {each.type for each in file_ws.violations()} == {"contention"}


def test_a_lead_hears_nothing_of_a_sub_agents_own_project(backend, file_ws):
    plant(theirs := AmbitBackend(workspace=file_ws, project_id="beta"), RULES)
    model = Model(turns=[reads(), meanwhile(theirs, "qin", *MONGO), rewrites(*POSTGRES)])
    sub = {"name": "a", "description": "a", "runnable": create_deep_agent(model, backend=theirs)}
    lead = run(backend, "lead", delegates("a"), subagents=[sub], memory=[FILE])
    assert hears_both(model.last_prompt) and "Mongo" not in lead.last_prompt


def test_a_thread_id_that_two_tenants_use_brings_no_notice_across(file_ws):
    backends = {name: AmbitBackend(workspace=file_ws, project_id=name) for name in ("a", "b")}
    dispute(backends["a"])
    plant(backends["b"], RULES)
    heard = {}
    for name, backend in backends.items():
        model, saver = Model(), InMemorySaver()
        lead = create_deep_agent(model, backend=backend, memory=[FILE], checkpointer=saver)
        for _ in range(2):
            lead.invoke(GO, thread("t"))
            as_if_in_another_process()
        heard[name] = list(map(hears_both, model.prompts))
    assert heard == {"a": [True, True], "b": [False, False]}


# The page, the example and the package


def test_the_page():
    with Workspace.init(".") as workspace:
        Path("memory").mkdir()
        Path("memory/AGENTS.md").write_text("Be brief.\n")
        model = Model(turns=[writes("Be kind.\n", "/memories/AGENTS.md")])
        names = {"model": model}
        for block in blocks("docs/deepagents.md", "python"):
            exec(block, names)
            names["agent"].invoke(GO)
        assert "Be brief." in model.last_prompt
        assert workspace.agent("ann", project_id="alpha").get(ENTRY) == "Be kind.\n"


def test_the_example_loses_an_edit_and_then_keeps_it(capsys, caplog):
    caplog.set_level("WARNING", "agentambit")  # so that the example's level is undone
    runpy.run_path(str(Path(__file__).parents[3] / "examples/deepagents_team.py"), None, "__main__")
    stock, ambit = capsys.readouterr().out.split("ON AMBIT")
    merged, clashed = ambit.split("The same line")
    assert "Postgres" not in stock and "Rust" in stock and "DISPUTED" not in stock
    assert "Postgres" in merged and "Rust" in merged and "DISPUTED" not in merged
    assert hears_both(clashed)


def test_the_package_works_without_deepagents():
    program = (
        "import sys; sys.modules['deepagents'] = None\n"
        "from agentambit_langchain import AmbitStore\n"
        "from agentambit_langchain import AmbitBackend"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "line 3" in done.stderr and "[deepagents]" in done.stderr.splitlines()[-1]
