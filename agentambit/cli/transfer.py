"""Moving a workspace, backing it up and restoring it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

import click

from agentambit import InvalidInput, transfer
from agentambit.cli.options import given, workspace_options
from agentambit.cli.output import counted, say, working


@click.command()
@click.option("--to", type=click.Choice(["file", "sqlite", "postgres"]), help="The new backend.")
@click.option("--dsn", help="The PostgreSQL database.  [AMBIT_DSN]")
@click.option("--db-path", metavar="PATH", help="The SQLite file.  [.ambit/ambit.db]")
@click.option("--overwrite", is_flag=True, help="Replace the copy that an earlier migration left.")
@click.option("--unfence", is_flag=True, help="Move nothing; reopen the store after a crash.")
@workspace_options
def migrate(
    to: str | None, dsn: str | None, db_path: str | None, overwrite: bool, unfence: bool
) -> None:
    """Copy everything to another kind of store, verify it, then switch ambit.yaml.

    Running agents are refused from the start, and must open the workspace again afterwards. The
    old store is left as it is, closed to writers.
    """
    if unfence == (to is not None):
        raise InvalidInput("pass either --to file|sqlite|postgres or --unfence")
    if to is None:
        reason = transfer.unfence(given("workspace"))
        say(
            "The store is not fenced" if reason is None else f"Lifted the fence that said: {reason}"
        )
        return
    with _showing("Migrating:") as progress:
        counts = transfer.migrate(
            given("workspace"), to, dsn=dsn, db_path=db_path, overwrite=overwrite, progress=progress
        )
    say(
        f"Copied and verified {_summary(counts)}",
        f"The workspace now uses {to}. Restart running agents and servers.",
        "The old store is kept, fenced, until you delete it.",
    )


@click.command()
@click.argument("file", required=False)
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@workspace_options
def export(file: str | None, overwrite: bool) -> None:
    """Write the policy and everything stored to FILE, which any kind of store can import.

    FILE is named after the time if left out. It holds every value, so only you can read it.
    """
    file = file or f"ambit-{datetime.now(UTC):%Y%m%d-%H%M%S}.jsonl.gz"
    with _showing("Backup:") as progress:
        counts = transfer.export(given("workspace"), file, overwrite=overwrite, progress=progress)
    say(f"Exported {_summary(counts)} to {file}")


@click.command("import")
@click.argument("file")
@workspace_options
def import_(file: str) -> None:
    """Fill a new, empty workspace from a backup, declaring the namespaces that it lacks."""
    with _showing("Import:") as progress:
        counts = transfer.import_(given("workspace"), file, progress=progress)
    say(f"Imported and verified {_summary(counts)}")


@contextmanager
def _showing(label: str) -> Iterator[transfer.Progress]:
    with working(label) as update:
        yield lambda stage, done: update(
            f"{stage} {done.entries:,} entries, {done.events:,} audit events"
        )


def _summary(counts: transfer.Counts) -> str:
    return (
        f"{counted(counts.entries, 'entry', 'entries')} ({counted(counts.versions, 'version')}), "
        f"{counts.archived:,} archived, {counted(counts.violations, 'violation')} "
        f"and {counted(counts.events, 'audit event')}"
    )
