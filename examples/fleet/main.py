"""A small always-on fleet: an orchestrator, an inbox agent and an ops agent, with one graph.

python examples/fleet/main.py                 talk to it
python examples/fleet/main.py "REQUEST"       one request
python examples/fleet/main.py --watch         send emails as they are approved
"""

import argparse
import asyncio
import logging
import os
import sys
from contextlib import suppress
from time import sleep

from agents import build_app, declare_outbox, send_approved
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, Gemini
from google.adk.runners import InMemoryRunner
from google.genai import types
from scripted import ScriptedModel

from agentambit import AmbitError, Workspace
from agentambit.model.values import printable
from agentambit_adk import AmbitPlugin

OWNER = "default"  # the user that `ambit` commands mean when they name none
WATCH_SEC = 10


def choose_model() -> tuple[BaseLlm, str]:
    if url := os.environ.get("FLEET_MODEL_URL"):
        from google.adk.integrations.openai import OpenAILlm

        name, key = os.environ.get("FLEET_MODEL", "local"), os.environ.get("MODEL_API_KEY", "none")
        return OpenAILlm(model=name, base_url=url, api_key=key, max_tokens=200), f"{name} (local)"
    if os.environ.get("GOOGLE_API_KEY") or os.environ.get("GEMINI_API_KEY"):
        name = os.environ.get("FLEET_MODEL") or LlmAgent.DEFAULT_MODEL
        return Gemini(model=name), f"Gemini ({name})"
    return ScriptedModel(), "scripted (set GOOGLE_API_KEY to use Gemini)"


def ask(loop: asyncio.Runner, runner: InMemoryRunner, session_id: str, request: str) -> None:
    async def run() -> None:
        message = types.Content(role="user", parts=[types.Part(text=request)])
        events = runner.run_async(user_id=OWNER, session_id=session_id, new_message=message)
        async for event in events:
            for part in (event.content and event.content.parts) or ():
                if part.text and not part.thought:
                    lines = f"[{event.author}] {part.text}".splitlines()
                    print(*map(printable, lines), sep="\n")

    loop.run(run())


def converse(plugin: AmbitPlugin, project: str, request: str) -> None:
    model, description = choose_model()
    print(f"Model: {description}")
    runner = InMemoryRunner(app=build_app(model, plugin, project))
    with asyncio.Runner() as loop:
        opening = runner.session_service.create_session(app_name=runner.app_name, user_id=OWNER)
        session = loop.run(opening)
        if request:
            return ask(loop, runner, session.id, request)
        print("Try: Remember that my supplier is Acme Logistics in San Jose. Ctrl-D leaves.")
        while (typed := input("> ").strip()) not in ("exit", "quit"):
            if typed:
                ask(loop, runner, session.id, typed)


def watch(workspace: Workspace, project: str) -> None:
    inbox = workspace.agent("inbox", project_id=project, user_id=OWNER)
    print("Waiting for approved emails.", flush=True)
    while True:
        for email in send_approved(inbox):
            print(f"Sent: {printable(email)}", flush=True)
        sleep(WATCH_SEC)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("request", nargs="*")
    parser.add_argument("--project", default=os.environ.get("AMBIT_PROJECT") or "default")
    parser.add_argument("--workspace", help="by default the nearest, or a new one here")
    parser.add_argument("--watch", action="store_true")
    options = parser.parse_args(arguments)
    logging.getLogger("google_adk").setLevel(logging.ERROR)  # hide its advice on caching
    try:
        plugin = AmbitPlugin(options.workspace, project_id=options.project)
        declare_outbox(plugin.workspace)
        with suppress(EOFError, KeyboardInterrupt):
            if options.watch:
                watch(plugin.workspace, options.project)
            converse(plugin, options.project, " ".join(options.request))
    except AmbitError as error:
        sys.exit(f"fleet: {error}")


if __name__ == "__main__":
    main()
