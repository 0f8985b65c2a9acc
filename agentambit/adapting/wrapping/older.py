"""The rows that a wrapped store held before Ambit, and how `adopt` gives them to a scope."""

from __future__ import annotations

import logging
from collections.abc import Callable

from agentambit.adapting.binding import Binding
from agentambit.adapting.owners import Adoption, Ids, Owner, chosen_ids
from agentambit.adapting.wrapping.mirror import Mirror
from agentambit.adapting.wrapping.shelf import Row, Shelf
from agentambit.model.names import split_path

log = logging.getLogger("agentambit")


class OlderRows:
    """Assigns the rows that no scope owns. Until then only their heir can read them."""

    def __init__(self, binding: Binding, shelf: Shelf, mirror: Mirror) -> None:
        self._binding, self._shelf, self._mirror = binding, shelf, mirror
        self._warned = False

    def adopt(
        self,
        project_id: str | None,
        user_id: str | None,
        only: Callable[[Row], bool] | None,
        dry_run: bool,
        by: Callable[[Row], Ids | None] | None,
    ) -> Adoption:
        given, app_of = self._binding.adopter(project_id, user_id), self._binding.app_of
        rows = list(self._shelf.rows())
        # `by` is asked about every row first, so that a mistake in it assigns nothing.
        chosen = [
            (row, owner, ids)
            for row, owner in zip(rows, self._mirror.owners_of(app_of(*given), rows), strict=True)
            if self._mirror.is_unassigned(row.slot.path, owner)
            and (only is None or only(row))
            and (ids := chosen_ids(by, row, given))
        ]
        done = Adoption([], [])
        for row, owner, (project_id, user_id) in chosen:
            namespace, key = split_path(row.slot.path)
            labelled = self._shelf.label_user(row.slot.path)
            if by and user_id and not self._shelf.labels_are_final:
                labelled = None
            if labelled and user_id not in (None, labelled):
                continue
            place = self._mirror.place(app_of(project_id, labelled or user_id), namespace)
            if (owner is None or owner.tag != place.tag) and place.peek(key):
                done.skipped.append(row.slot.path)
            elif dry_run or self._mirror.assign(place, row, owner, Owner(place.tag)):
                done.adopted.append(row.slot.path)
        return done

    def warn(self) -> None:
        """Say once that there are such rows, when a caller from whom they are hidden meets one."""
        if not self._warned:
            self._warned = True
            log.warning(
                "the wrapped store has records from before Ambit that are hidden from this "
                "project and user. The adapter's adopt(...) assigns them, and with dry_run=True "
                "lists them"
            )
