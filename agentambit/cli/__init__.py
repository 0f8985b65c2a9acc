"""The `ambit` command. It uses the public API alone, so it works on every store and on a server.

To add a command, write it with click in this folder and add its line to `COMMANDS`. Take options
from `options.py` and print through `output.py`. Just raise Ambit's errors: `exits.py` turns them
into one line and a status.
"""

from __future__ import annotations

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from agentambit import __version__
from agentambit.cli.exits import reporting_failures
from agentambit.cli.options import refuse_repeats, workspace_options
from agentambit.errors import InvalidInput, suggestion

START, MEMORY, OVERSEE = "Start here", "Read and write", "Oversee"
CONNECT, MAINTAIN = "Connect", "Maintain"

# Name: its `module:function` in this package, its section of the help, and its line there.
# A module is imported only when one of its commands runs.
COMMANDS = {
    "demo": ("demo:demo", START, "See two memory failures caught, in a throwaway workspace."),
    "init": ("setup:init", START, "Create a workspace."),
    "namespace": ("namespaces:namespace", START, "Create, list, show and change namespaces."),
    "set": ("entries:set_", MEMORY, "Store a value."),
    "get": ("entries:get", MEMORY, "Print a value, with a notice if it is disputed."),
    "list": ("entries:list_", MEMORY, "List an agent's entries in a namespace."),
    "history": ("entries:history", MEMORY, "List every version of a key."),
    "blame": ("changes:blame", MEMORY, "Show who wrote each line of a value."),
    "diff": ("changes:diff", MEMORY, "Show what changed between two versions."),
    "delete": ("entries:delete", MEMORY, "Remove a value, keeping its history."),
    "resolve": ("entries:resolve", MEMORY, "Settle a dispute."),
    "agreed": ("disputes:agreed", MEMORY, "Exit 0 only if the agents agree on a value."),
    "briefing": ("briefing:briefing", OVERSEE, "Show what waits for you, and what happened."),
    "disputes": ("disputes:disputes", OVERSEE, "Show what agents disagree on."),
    "scan": ("contradictions:scan", OVERSEE, "Find statements that contradict each other."),
    "dismiss": ("contradictions:dismiss", OVERSEE, "Say that two statements do not conflict."),
    "violations": ("records:violations", OVERSEE, "Show broken rules."),
    "watch": ("records:watch", OVERSEE, "Show violations as they happen."),
    "approvals": ("approvals:approvals", OVERSEE, "Approve or reject what waits for a person."),
    "audit": ("records:audit", OVERSEE, "List every read and write."),
    "query": ("records:query", OVERSEE, "Filter and count events or violations."),
    "plan": ("planning:plan", OVERSEE, "Show what another policy would have done."),
    "suggest": ("planning:suggest", OVERSEE, "Propose changes to the policy, from the traffic."),
    "graph": ("graph:graph", OVERSEE, "Query, export and measure knowledge graphs."),
    "serve": ("serve:serve", CONNECT, "Serve the workspace over HTTP and MCP, with a console."),
    "token": ("token:token", CONNECT, "Create, list and revoke tokens for the server."),
    "mcp": ("mcp:mcp", CONNECT, "Give an MCP host the memory tools."),
    "trace": ("evidence:trace", OVERSEE, "Show who read a value, and what they wrote next."),
    "retract": ("retract:retract", OVERSEE, "Take back what an agent or a session wrote."),
    "check": ("upkeep:check", MAINTAIN, "Validate the configuration and the stored data."),
    "sweep": ("upkeep:sweep", MAINTAIN, "Archive expired entries."),
    "apply": ("apply:apply", MAINTAIN, "Publish an edited ambit.yaml to PostgreSQL."),
    "migrate": ("transfer:migrate", MAINTAIN, "Move the workspace to another kind of store."),
    "export": ("transfer:export", MAINTAIN, "Write everything to one backup file."),
    "import": ("transfer:import_", MAINTAIN, "Fill a new workspace from a backup."),
    "consolidate": ("consolidate:consolidate", MAINTAIN, "Run the knowledge graph's sleep cycle."),
    "session": ("upkeep:session", MAINTAIN, "Close a session."),
    "seal": ("evidence:seal", MAINTAIN, "Close the audit so far into a hash chain."),
    "verify": ("evidence:verify", MAINTAIN, "Check the audit against its seals."),
    "erase": ("evidence:erase", MAINTAIN, "Remove a user's, a project's or a key's values."),
    "deliver": ("deliver:deliver", CONNECT, "Send violations to webhooks and Illuminator."),
    "room": ("room:room", CONNECT, "Show, speak in and follow a room."),
    "meaning": ("meaning:meaning", START, "Fetch and try the models that find contradictions."),
    "completion": ("setup:completion", MAINTAIN, "Print the script for shell completion."),
}


class _Ambit(click.Group):
    """The root group. It imports commands on demand, and lists them in sections."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        atexit.register(gc.freeze)  # a last collection would take a tenth of a short command's time
        with reporting_failures():
            # On Windows click would expand wildcards and variables inside values.
            kwargs.update(standalone_mode=False, windows_expand_args=False)
            raise SystemExit(super().main(*args, **kwargs))

    def invoke(self, ctx: click.Context) -> None:
        with reporting_failures():  # or click would turn a closed pipe into "not found"
            super().invoke(ctx)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            refuse_repeats(command, rest)
        return name, command, rest

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            hint = suggestion(cmd_name, COMMANDS, 0.6) or "; see `ambit --help`"
            raise InvalidInput(f"there is no command {cmd_name!r:.60}{hint}")
        module, _, function = COMMANDS[cmd_name][0].partition(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), function)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for section in (START, MEMORY, OVERSEE, CONNECT, MAINTAIN):
            rows = [
                (n.ljust(width), line) for n, (_, at, line) in COMMANDS.items() if at == section
            ]
            if rows:
                with formatter.section(section):
                    formatter.write_dl(rows)


@click.group("ambit", cls=_Ambit, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="ambit %(version)s")
@workspace_options
def main() -> None:
    """Policy-checked memory for teams of AI agents."""
