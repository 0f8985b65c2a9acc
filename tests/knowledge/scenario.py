"""One use of all five tools by three agents, which every adapter replays."""

from agentambit.knowledge import Knowledge, layout

ACME = layout.slug("Acme")
CITY = layout.property_key(ACME, "city")

CALLS = {
    "pia": [
        ("store_entity", {"name": "Acme", "kind": "company", "properties": {"city": "San Jose"}}),
        ("relate_entities", {"a": "Acme", "type": "SUPPLIES", "b": "Fern"}),
        ("remember", {"text": "The flour came late", "about": ["Acme"], "importance": 0.7}),
    ],
    "rex": [
        ("store_entity", {"name": "Acme", "properties": {"city": "Oakland", "phone": "555"}}),
        ("remember", {"text": "Nothing much"}),
    ],
    "tam": [("recall", {"query": "Acme"}), ("request_approval", {"text": "Email Acme?"})],
}


def check(ws, told_to_tam, project_id=None):
    for expected in ("DISPUTED", "San Jose", "Oakland", "SUPPLIES", "flour", "NOT APPROVED YET"):
        assert expected in told_to_tam
    [violation], [approval] = ws.violations(), ws.approvals()
    assert (violation.path, violation.agent_id) == (f"knowledge/{CITY}", "rex")
    assert (approval.agent_id, approval.text) == ("tam", "Email Acme?")
    found = Knowledge(ws.agent("reader", project_id=project_id), "knowledge").recall(
        "flour nothing"
    )
    assert [(e.agent_id, e.importance) for e in found.episodes] == [("pia", 0.7), ("rex", 0.5)]
    assert not Knowledge(ws.agent("reader", project_id="other"), "knowledge").recall("Acme")
