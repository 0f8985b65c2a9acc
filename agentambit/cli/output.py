"""Print text, tables, JSON and CSV. Each streams, and escapes stored text."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from itertools import chain, islice
from time import monotonic
from typing import TypeVar

import msgspec

from agentambit.model.describe import counted as counted
from agentambit.model.values import printable

_Item = TypeVar("_Item")
_Rows = Iterable[Sequence[object]]
_ROWS_MEASURED = 500
_WIDEST_PADDING = 60


def say(*lines: str) -> None:
    """Print results. No line can hold a line break or a terminal escape."""
    for line in lines:
        sys.stdout.write(f"{printable(line)}\n")


def tell(*lines: str) -> None:
    """Print notices, on standard error, after the results so far."""
    sys.stdout.flush()
    for line in lines:
        sys.stderr.write(f"{printable(line)}\n")


def say_value(value: object) -> None:
    """Print a string as it is and any other value as JSON. Only a terminal gets it escaped."""
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if sys.stdout.isatty():
        say(*text.expandtabs().split("\n"))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(f"{text}\n".encode())


def json_text(item: object) -> str:
    """Encode one line of ASCII JSON, which means the same in every encoding."""
    text = msgspec.json.encode(item).decode()
    return text if text.isascii() else re.sub(r"[^\x00-\x7f]+", _escaped, text)


def _escaped(match: re.Match[str]) -> str:
    import json

    return json.dumps(match[0])[1:-1]


def json_array(items: Iterable[object]) -> None:
    """Print one array, an item to a line."""
    opening = "["
    for item in items:
        sys.stdout.write(f"{opening}\n{json_text(item)}")
        opening = ","
    sys.stdout.write("[]\n" if opening == "[" else "\n]\n")


def blocks(each: Iterable[Iterable[str]], empty: str) -> None:
    """Print groups of lines with a blank line between, or tell that there are none."""
    gap: tuple[str, ...] = ()
    for lines in each:
        say(*gap, *lines)
        gap = ("",)
    if not gap:
        tell(empty)


def table(headers: Sequence[str], rows: _Rows, empty: str) -> None:
    """Print columns sized to the first rows, or tell that there are none."""
    cells = ([_cell(value) for value in row] for row in rows)
    first = [[header.upper() for header in headers], *islice(cells, _ROWS_MEASURED)]
    if len(first) == 1:
        tell(empty)
        return
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*first, strict=True)]
    for row in chain(first, cells):
        sys.stdout.write("  ".join(map(str.ljust, row, widths)).rstrip() + "\n")


def _cell(value: object) -> str:
    if value is None or value == "":
        return "-"
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")[:19]
    return printable(str(value))


def csv_table(headers: Sequence[str], rows: _Rows) -> None:
    """Print CSV in UTF-8. Text that a spreadsheet would run gets an apostrophe in front."""
    import codecs
    import csv

    sys.stdout.flush()
    writer = csv.writer(codecs.getwriter("utf-8")(sys.stdout.buffer))
    writer.writerow(headers)
    writer.writerows(map(_csv_cell, row) for row in rows)


# Some spreadsheets start a new cell at a semicolon, whatever the quoting.
_FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[ "]*[-=+@])')


def _csv_cell(value: object) -> object:
    if isinstance(value, str):
        text = printable(value)
        return text if text[:1].isalnum() and ";" not in text else _FORMULA_START.sub("'", text)
    return value.isoformat() if isinstance(value, datetime) else value


PROGRESS_SEC = 5


@contextmanager
def working(label: str) -> Iterator[Callable[[str], object]]:
    """Show a spinner on a terminal, and yield a function that sets the text after its label.

    A pipe or a log is given that text as a line now and then.
    """
    if not sys.stderr.isatty():
        last = monotonic()

        def now_and_then(text: str) -> None:
            nonlocal last
            if monotonic() - last >= PROGRESS_SEC:
                last = monotonic()
                tell(f"{label} {text}")

        yield now_and_then
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (
        SpinnerColumn("line"),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as spinner:
        task = spinner.add_task(printable(label), total=None)
        yield lambda text: spinner.update(task, description=printable(f"{label} {text}"))


def progress(items: Iterable[_Item], label: str) -> Iterator[_Item]:
    """Pass items through, counting them on a terminal."""
    with working(label) as update:
        for count, item in enumerate(items):
            if count % 1000 == 0:
                update(f"{count:,}")
            yield item
