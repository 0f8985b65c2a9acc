from datetime import UTC, datetime, timedelta

START = datetime(2026, 6, 26, 7, 45, 12, tzinfo=UTC)


class Clock:
    """A clock that moves only when told to."""

    def __init__(self):
        self.time = START

    def __call__(self):
        return self.time

    def at(self, seconds):
        self.time = START + timedelta(seconds=seconds)

    def advance(self, **amount):
        self.time += timedelta(**amount)
