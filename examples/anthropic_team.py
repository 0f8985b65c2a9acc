"""Three Claude agents share one memory directory, through the SDK's own tool runner.

Two of them change different lines, and both changes stay. Then they change the same line, and the
third is told. The models are scripted, so it needs no key: pip install ".[anthropic]"
"""

import json
import tempfile

import httpx2
from anthropic import Anthropic

from agentambit import Workspace
from agentambit_anthropic import AmbitMemoryTool

PATH = "/memories/desk.md"


def scripted(commands):
    """A transport whose model sends these commands, and then repeats the last result."""
    waiting = list(commands)

    def respond(request):
        if waiting:
            block = {"type": "tool_use", "id": "toolu_1", "name": "memory", "input": waiting.pop(0)}
        else:
            [result] = json.loads(request.content)["messages"][-1]["content"]
            block = {
                "type": "text",
                "text": "ERROR " * result.get("is_error", 0) + result["content"],
            }
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted"}
        stop_reason = "tool_use" if block["type"] == "tool_use" else "end_turn"
        usage = {"input_tokens": 1, "output_tokens": 1}
        return httpx2.Response(
            200, json=message | {"content": [block], "stop_reason": stop_reason, "usage": usage}
        )

    return httpx2.MockTransport(respond)


def run(memory, *commands):
    client = Anthropic(api_key="unused", http_client=httpx2.Client(transport=scripted(commands)))
    runner = client.beta.messages.tool_runner(
        model="scripted",
        max_tokens=1024,
        messages=[{"role": "user", "content": "Keep the desk's notes up to date."}],
        tools=[memory],
    )
    return runner.until_done().content[0].text


def replace(old, new):
    return {"command": "str_replace", "path": PATH, "old_str": old, "new_str": new}


def main():
    with tempfile.TemporaryDirectory() as folder, Workspace.init(folder) as ws:
        warren, qin, tony = (AmbitMemoryTool(name, ws) for name in ("warren", "qin", "tony"))
        view = {"command": "view", "path": PATH}
        notes = "Owner: open\nReview: open\nLimit: 10\n"
        run(warren, {"command": "create", "path": PATH, "file_text": notes}, view)
        run(qin, view)

        run(warren, replace("Owner: open", "Owner: warren"), replace("Limit: 10", "Limit: 100"))
        run(qin, replace("Review: open", "Review: Friday"), replace("Limit: 10", "Limit: 25"))
        print(run(tony, view))


if __name__ == "__main__":
    main()
