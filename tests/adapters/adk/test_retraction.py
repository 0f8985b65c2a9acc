"""A retraction reaches the state that the session service keeps."""

import pytest

from tests.adapters.adk.scripted import agent, call, reporter, store, stores

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize("prefix", ["", "user:", "app:"])
async def test_state_goes_back_and_its_readers_are_told(desk, file_ws, prefix):
    thesis, new, order = (prefix + name for name in ("thesis", "new", "order"))

    async def prompt():
        tony = reporter(f"<{{{thesis}}}|{{{new}?}}|{{{order}}}>")
        await desk.run(tony)
        return tony.model.prompt

    await desk.run(stores("warren", thesis, "Hold"))
    await desk.run(stores("scout", thesis, "Sell"))
    await desk.run(stores("scout", new, "POISON"))
    acts = call("store", key=order, value="Sold")
    await desk.run(agent("trader", acts, tools=[store], instruction=f"Act on {{{thesis}}}"))

    done = file_ws.retract(agent_id="scout", reason="a poisoned page")

    assert "<Hold||Sold>" in (told := await prompt()) and "a poisoned page" in told
    file_ws.undo_retraction(done.id)
    assert "<Sell|POISON|Sold>" in (told := await prompt()) and "SUSPECT" not in told
