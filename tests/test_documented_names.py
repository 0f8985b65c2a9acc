"""Every name that the manual shows exists, and so does every name that a release has shown."""

import builtins
import pkgutil
import re
from functools import reduce
from pathlib import Path

import pytest

from tests.support import extras

if extras.has("crewai"):
    from tests.adapters.crewai.conftest import offline  # noqa: F401

ROOT = Path(__file__).parents[1]
PAGES = {
    page.relative_to(ROOT).as_posix().removeprefix("docs/"): page.read_text()
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
}
ADAPTERS = [adapter for adapter in extras.ADAPTERS if adapter not in extras.ABSENT]

# Never remove a name from this table: programs written from a released manual use them.
RELEASED = {
    "agentambit": """
        Workspace acting_as describe Entry Receipt Approval Filter
        AmbitError Blocked VersionConflict InvalidInput Unavailable Damaged""",
    "agentambit:Workspace": """
        init open declare agent operator commit scopes violations iter_violations audit events
        on_violation disputes approvals decide sweep check close_session trace seal verify erase
        aerase""",
    "agentambit:Agent": """
        get read set update set_many append items history delete keys resolve assert_scope
        violations close_session request_approval approval entries changes stage annotate expire
        report""",
    "agentambit.sdk:ambit": """
        configure get read set update set_many append items history delete keys resolve
        assert_scope violations close_session request_approval approval entries stage commit""",
    "agentambit.adapting": """
        Binding Guard Shelf SimilarityBleeds Owners tell collect_notices require_landed off_loop
        on_loop""",
    "agentambit.tools": "Tool",
    "agentambit.query": "Query",
    "agentambit.transfer": "migrate export import_ unfence",
    "agentambit.knowledge": "Knowledge consolidate",
    "agentambit.rooms": "Room Seat Person Door Budget Missed TurnOver list_rooms",
    "agentambit.rooms.prompts": "converse",
    "agentambit_langchain": """
        AmbitStore AmbitMiddleware AmbitCheckpointer AmbitChatMessageHistory AmbitMemory
        AmbitKeyValueStore guard collect_notices memory_tools knowledge_tools as_seat
        as_assistant""",
    "agentambit_crewai": """
        install uninstall AmbitStorage AmbitFlowPersistence memory_tools knowledge_tools as_seat""",
    "agentambit_autogen": "AmbitMemory attach memory_tools knowledge_tools as_seat",
    "agentambit_adk": "AmbitPlugin memory_tools knowledge_tools",
}

# What the adapters' pages call without importing, and that is not the package's.
NOT_EXPORTS = {
    "langchain": """
        create_agent create_supervisor create_swarm create_manage_memory_tool
        create_search_memory_tool make_store invoke setup adopt aadopt purge apurge sweep_ttl""",
    "crewai": "forget persist conflict",
    "autogen": "reset clear save_state load_state dump_component add query tools",
    "adk": "get_session",
    "mem0": "reset",
    "openai_agents": "on_handoff trace",
}


def found(names, at_least):
    """A pattern that stops matching must not pass for a manual without mistakes."""
    names = sorted(set(names))
    assert len(names) >= at_least, names
    return names


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def missing(names):
    return [name for name in names if not extras.is_absent(name) and not exists(name)]


def imports_in(text):
    pattern = r"from (agentambit[\w.]*) import (?:\(([^)]*)\)|([\w, ]+))"
    for module, wrapped, inline in re.findall(pattern, text):
        listed = re.sub(r"(?m)#.*|^[+-]", "", wrapped or inline)
        yield from ((module, name.split()[0]) for name in listed.split(",") if name.strip())


def dotted_names_in(text):
    """Paths such as `agentambit/cli/` and `.../agentambit/spool` are not names."""
    return re.findall(r"(?<![\w/.-])agentambit(?:_[a-z]+)?(?:\.\w+)*(?![\w/-])", text)


def section(page, heading):
    return re.search(rf"(?ms)^#+ {re.escape(heading)}\n(.*?)(?=^#+ |\Z)", PAGES[page])[1]


def first_columns(text, header):
    """The code in the first column of each table whose first heading is `header`."""
    tables = re.findall(rf"(?m)^\| {header} \|.*\n\|[-|]+\n((?:\|.*\n)+)", text)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    return [code for cell in cells for code in re.findall(r"`([^`]+)`", cell)]


def name_in(code):
    return re.match(r"(?:await )?([\w.]+)", code)[1]


def test_imports_are_found_in_diffs_comments_and_parentheses():
    text = """
+ from agentambit_adk import AmbitPlugin
  # CrewAI: from agentambit_crewai import install, uninstall as undo
from agentambit.rooms import (
    Room,  # hosts, and more
    Seat,
)"""
    names = [name for _, name in imports_in(text)]
    assert names == ["AmbitPlugin", "install", "uninstall", "Room", "Seat"]


def test_every_import_in_the_manual_works():
    imports = found((each for text in PAGES.values() for each in imports_in(text)), at_least=15)
    broken = []
    for module, name in (each for each in imports if not extras.is_absent(each[0])):
        try:
            exec(f"from {module} import {name}", {})
        except ImportError as error:
            broken.append(str(error))
    assert broken == []


def test_every_dotted_name_in_the_manual_exists():
    names = found((name for text in PAGES.values() for name in dotted_names_in(text)), at_least=10)
    assert missing(names) == []


def test_names_that_the_manual_lists_as_in_a_package_are_in_it():
    """As in "`migrate` and `export` in `agentambit.transfer`"."""
    name, package = r"`\w+(?:\(\))?`", r"`agentambit[\w.]*`"
    joint = r"(?:,\s+|,?\s+and\s+)"
    pattern = rf"({name}(?:{joint}{name})*)\s+in\s+({package}(?:{joint}{package})*)"
    names = [
        f"{module}:{each}"
        for text in PAGES.values()
        for listed, modules in re.findall(pattern, text)
        for each in re.findall(r"`(\w+)", listed)
        for module in re.findall(r"`([\w.]+)`", modules)
    ]
    assert "agentambit.transfer:unfence" in names
    assert missing(found(names, at_least=4)) == []


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_an_adapter_exports_the_classes_and_functions_on_its_page(adapter):
    page = PAGES[f"{adapter}.md"] + PAGES.get(f"reference/{adapter}.md", "")
    code = " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", page))
    classes = re.findall(r"\b(?:Async)?Ambit[A-Z]\w+", code)
    functions = re.findall(r"(?<![\w.])([a-z_]+)\(", code)
    others = {*NOT_EXPORTS.get(adapter, "").split(), *dir(builtins)}
    names = found((name for name in classes + functions if name not in others), at_least=3)
    exported = {*pkgutil.resolve_name(f"agentambit_{adapter}:__all__")}
    of_the_core = {*pkgutil.resolve_name("agentambit:__all__")}
    assert [name for name in names if name not in exported | of_the_core] == []
    assert missing(f"agentambit_{adapter}:{name}" for name in exported) == []


def test_the_parts_for_writing_an_adapter_exist():
    parts = re.findall(r"(?m)^`(\w+)` ", pkgutil.resolve_name("agentambit.adapting:__doc__"))
    assert missing(f"agentambit.adapting:{part}" for part in found(parts, 3)) == []


def test_the_errors_on_the_python_page_derive_from_ambit_error():
    base = pkgutil.resolve_name("agentambit:AmbitError")
    for name in found(first_columns(PAGES["python.md"], "Error"), at_least=5):
        assert issubclass(pkgutil.resolve_name(f"agentambit:{name}"), base)


@pytest.mark.parametrize(
    ("heading", "subject"),
    [
        ("Workspaces and handles", "agent."),
        ("Workspaces and handles", "ambit."),  # the SDK "has the methods in the table above"
        ("The operator's view", "ws."),
        ("Building a layer", ""),
    ],
)
def test_the_methods_in_the_python_pages_tables_exist(heading, subject, file_ws):
    objects = {
        "ws": file_ws,
        "agent": file_ws.agent("warren"),
        "ambit": pkgutil.resolve_name("agentambit.sdk:ambit"),
    }

    def is_method(name):
        owner, *attributes = name.split(".")
        return callable(reduce(lambda on, at: getattr(on, at, None), attributes, objects[owner]))

    calls = found(first_columns(section("python.md", heading), "Call"), at_least=5)
    assert [call for call in calls if not is_method(subject + name_in(call))] == []


@pytest.mark.parametrize("owner", RELEASED)
def test_the_names_that_a_release_documented_still_import(owner):
    separator = "." if ":" in owner else ":"
    assert missing(f"{owner}{separator}{name}" for name in RELEASED[owner].split()) == []
