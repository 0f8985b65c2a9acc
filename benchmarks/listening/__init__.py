"""Whether a real model heeds the notices. docs/listening.md has the method."""
