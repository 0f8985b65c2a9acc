"""Two opinions, a decision made on one, a report made from the decision; then one command.

Run it with the base install: python examples/post_mortem.py
"""

import subprocess
import sys
import tempfile

from agentambit import Workspace


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Workspace.init(folder) as ws:
        ws.declare("desk", policy="shared")
        warren, qin, trader, writer = map(ws.agent, ["warren", "qin", "trader", "writer"])

        warren.set("desk/btc-thesis", "Bullish")
        thesis = trader.get("desk/btc-thesis")
        violation = qin.set("desk/btc-thesis", "Neutral").violation
        trader.set("desk/decision", "Buy" if thesis == "Bullish" else "Wait")
        writer.set("desk/report", f"Today's call: {writer.get('desk/decision')}")

        print(f"$ ambit trace {violation.id}", flush=True)
        ambit = [sys.executable, "-m", "agentambit", "--workspace", folder]
        subprocess.run([*ambit, "trace", violation.id], check=True)

        settled = ws.agent("lead").resolve("desk/btc-thesis", "Neutral", reason="newer data")
        print("\nResolved to Neutral. Run again:", *(r.agent_id for r in settled.readers))


if __name__ == "__main__":
    main()
