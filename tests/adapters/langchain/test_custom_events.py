"""Violations and notices reach LangChain's callbacks."""

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.graph import START, StateGraph


class Recorder(BaseCallbackHandler):
    def __init__(self):
        self.events = []

    def on_custom_event(self, name, data, **_):
        self.events.append((name, data))


def desk(store):
    graph = StateGraph(dict)
    graph.add_node("warren", lambda _: store.put(("market",), "btc", {"view": "Bullish"}))
    graph.add_node("qin", lambda _: store.put(("market",), "btc", {"view": "Neutral"}))
    graph.add_node("tony", lambda _: {"read": bool(store.get(("market",), "btc"))})
    graph.add_edge(START, "warren").add_edge(START, "qin").add_edge(["warren", "qin"], "tony")
    return graph.compile(store=store)


def test_a_handler_gets_each_without_a_value(store, caplog):
    recorder = Recorder()
    desk(store).invoke({}, {"callbacks": [recorder]})
    (first, violation), (second, notice) = recorder.events
    assert (first, violation["ambit.violation.type"]) == ("ambit.violation", "contention")
    assert (second, notice["ambit.agent_id"]) == ("ambit.notice", "tony")
    assert "Bullish" not in repr(recorder.events) and "Neutral" not in repr(recorder.events)
    store.get(("market",), "btc")  # outside a run there is nobody to tell
    assert "could not be recorded" not in caplog.text


async def test_they_are_streamed_and_on_the_span_too(store, tracer):
    with tracer.span():
        events = [each async for each in desk(store).astream_events({})]
    names = [each["name"] for each in events if each["event"] == "on_custom_event"]
    assert names == ["ambit.violation", "ambit.notice"] == [name for name, _ in tracer.events()]
