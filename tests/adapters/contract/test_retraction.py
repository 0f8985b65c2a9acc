"""docs/evidence.md: a retraction reaches every adapter's models, and the stores that it wraps."""

import asyncio
import subprocess
import sys

import pytest

from agentambit.model.requests import Retract, UndoRetraction
from agentambit.model.retractions import Selection
from tests.adapters.contract.driver import BULLISH, GOLD, NEUTRAL, READ, Feature, write
from tests.adapters.contract.drivers import each_adapter

WHY = "it read a poisoned page"


@each_adapter()
def test_a_model_is_told_that_a_memory_was_built_on_a_retracted_one(adapter, file_ws):
    app = adapter(file_ws)
    app.turn("trader", write(BULLISH))
    wrote = next(e for e in file_ws.audit(app.namespace, "trader") if e.op == "write")
    ids = wrote.session_id, wrote.project_id, wrote.user_id
    trader, path = file_ws.agent("trader", *ids), f"{app.namespace}/{wrote.key}"
    file_ws.declare("web", policy="shared")
    file_ws.agent("scout").set("web/page", "poison")
    trader.get("web/page")
    trader.resolve(path, trader.get(path))

    assert file_ws.retract(agent_id="scout", reason=WHY).suspects

    prompt = app.turn("tony", READ).prompt
    assert "SUSPECT" in prompt and WHY in prompt


def in_another_process(ws, *arguments):
    command = [sys.executable, "-m", "agentambit", "retract", "--yes", "--workspace", ws.location]
    subprocess.run([*command, *arguments], capture_output=True, timeout=120, check=True)


@each_adapter(Feature.WRAPS)
@pytest.mark.parametrize("is_attached", [True, False])
def test_a_wrapped_store_gives_up_what_was_retracted(adapter, file_ws, tmp_path, is_attached):
    stock = adapter.stock_store(tmp_path)
    app = adapter(file_ws, wraps=stock.native)
    app.write(BULLISH)
    app.turn("scout", READ, write(NEUTRAL), write(GOLD, "gold"))
    assert GOLD in (poisoned := app.texts())

    if is_attached:
        assert not asyncio.run(file_ws.aretract(agent_id="scout", reason=WHY)).unreadable
        assert stock.texts() == [BULLISH]
    else:
        in_another_process(file_ws, "--agent", "scout", "--reason", WHY)

    if Feature.SEARCH not in adapter.lacks:
        assert app.search("BTC") == [BULLISH]
    assert app.texts() == [BULLISH]

    file_ws.runner.run(UndoRetraction(file_ws.retractions()[0].id, "alice"))
    assert app.texts() == poisoned


@each_adapter()
def test_a_memory_that_was_deleted_comes_back(adapter, file_ws):
    app = adapter(file_ws)
    app.turn("warren", write(BULLISH))
    wrote = next(e for e in file_ws.audit(app.namespace, "warren") if e.op == "write")
    scout = file_ws.agent("scout", wrote.session_id, wrote.project_id, wrote.user_id)
    scout.delete(f"{app.namespace}/{wrote.key}")
    assert app.texts() == []

    file_ws.runner.run(Retract(Selection(agent_id="scout"), WHY, "alice"))

    assert app.texts() == [BULLISH]
    assert BULLISH in app.turn("tony", READ).prompt
