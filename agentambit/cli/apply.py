"""Publishing the policy to a database that holds it."""

from __future__ import annotations

import click

from agentambit.cli.options import open_workspace, workspace_options
from agentambit.cli.output import counted, say


@click.command()
@click.option("--dry-run", is_flag=True, help="Show the changes and make none.")
@click.option("--prune", is_flag=True, help="Also remove namespaces that the file lacks.")
@workspace_options
def apply(dry_run: bool, prune: bool) -> None:
    """Put an edited ambit.yaml in force on every host of a PostgreSQL workspace.

    The other stores follow the file by themselves, so for them this only validates it.
    """
    changes = open_workspace().apply(dry_run=dry_run, prune=prune)
    if changes:
        say(
            *changes, f"{'Would apply' if dry_run else 'Applied'} {counted(len(changes), 'change')}"
        )
    else:
        say("Nothing to change: ambit.yaml is the policy in force")
