"""`ambit room`."""

import asyncio
import json
import sys

from click.testing import CliRunner

from agentambit.cli import main
from agentambit.rooms import Room
from tests.rooms.cast import Listener, answering, ask, until


def ambit(workspace, *arguments, status=0):
    arguments = ["room", *arguments, "--workspace", workspace.location]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


async def test_show_and_say(file_ws):
    assert ambit(file_ws, "show", "--json").stdout == "[]\n"
    ambit(file_ws, "show", "site", status=1)
    seats = [answering("materials"), answering("labour")]
    async with Room(file_ws, "site", goal="Build", seats=seats, assistant=Listener("Yes.")) as room:
        assert ambit(file_ws, "say", "site", "Pour\n\x1b[2J?", "--agent", "priya").stdout == "2\n"
        await room.quiet()
        ambit(file_ws, "say", "site", "Rain", "--event", "--to", "labour")
        await room.quiet()

    lines = ambit(file_ws, "show", "site").stdout.splitlines()
    assert len(lines) == len(room.record())
    assert lines[1].endswith(r'"priya" said: "Pour\n\u001b[2J?"')
    assert lines[4].endswith("the exchange closed (quiet)")
    later = json.loads(ambit(file_ws, "show", "site", "--after", "5", "--json").stdout)
    assert [(m["kind"], m["to"]) for m in later[:2]] == [("summary", "priya"), ("event", "labour")]
    assert "materials,labour" in ambit(file_ws, "show").stdout

    assert "#6" in ambit(file_ws, "say", "site", "Late", "--after", "5", status=3).stderr
    ambit(file_ws, "say", "site", " ", status=2)
    ambit(file_ws, "say", "site", "Hi", "--to", "nobody", status=2)
    for command in (["show", "site"], ["follow", "site"], ["say", "site", "Hi"]):
        ambit(file_ws, *command, "--project", "beta", status=1)


async def test_follow_prints_each_message_as_it_comes(file_ws):
    async with Room(file_ws, "site", seats=[answering("labour")]) as room:
        follower = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "agentambit", "room", "follow", "site", "--json"),
            *("--workspace", file_ws.location),
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            async with asyncio.timeout(60):
                printed = [await follower.stdout.readline()]
                await ask(room)
                await until(room, "closed")
                printed += [await follower.stdout.readline() for _ in range(4)]
        finally:
            follower.terminate()
            await follower.wait()
    assert [json.loads(line)["number"] for line in printed] == [1, 2, 3, 4, 5]
