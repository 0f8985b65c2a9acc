"""Building keys from names that users chose."""

from __future__ import annotations


def joined(*names: str) -> str:
    """A key with one segment for each name, whatever slashes the names hold."""
    return "/".join(name.replace("%", "%25").replace("/", "%2F") for name in names)
