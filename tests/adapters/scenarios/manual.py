"""The manual's table of results."""

from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs" / "reference" / "adapters.md"


def documented(framework):
    """The cells of the one row that names a `framework`."""
    rows = [line.strip("| ").split(" | ") for line in PAGE.read_text().splitlines()]
    [cells] = [cells for names, *cells in rows if cells and framework in names.split(", ")]
    return cells
