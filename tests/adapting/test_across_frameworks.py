import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/three_frameworks.py"


def test_an_agent_of_one_framework_is_told_of_a_dispute_between_the_other_two():
    done = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    qin, alpha, beta, operator = done.stdout.strip().split("\n\n")
    assert "DISPUTED" in qin
    assert '"warren" wrote {"view":"Bullish' in alpha and '"qin" wrote {"view":"Neutral' in alpha
    assert beta.splitlines()[1:] == ["  | Where do we stand on BTC?"]
    assert "[contention] market/btc-thesis" in operator


def test_each_adapters_state_is_closed_to_tools_whoever_declares_it(ws):
    from agentambit_adk import layout
    from agentambit_autogen import attachment
    from agentambit_crewai import namespaces
    from agentambit_langchain import keys

    names = {layout.NAMESPACE, layout.app_namespace(layout.NAMESPACE)}
    names |= {attachment.NAMESPACE, namespaces.MEMORIES, namespaces.FLOWS}
    names |= {keys.CHAT, keys.KEY_VALUE, keys.THREADS}
    assert not any(ws.declare(name, policy="isolated").model_tools for name in names)
    assert ws.declare(keys.CHAT, model_tools=True).model_tools
    assert ws.declare("desk", policy="shared").model_tools
