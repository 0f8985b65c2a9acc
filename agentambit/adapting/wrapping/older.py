"""The rows that a wrapped store held before Ambit, and how `adopt` gives them to a scope."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

from agentambit.adapting.binding import Binding
from agentambit.adapting.owners import Adoption, Ids, Owner, chosen_ids
from agentambit.adapting.uses import UNKNOWN, is_shadow_copy, sole
from agentambit.adapting.wrapping.mirror import Mirror, MirroredScope
from agentambit.adapting.wrapping.shelf import Row, Shelf
from agentambit.errors import InvalidInput
from agentambit.model import values
from agentambit.model.names import EXTERNAL, Scope, split_path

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
            namespace = row.slot.path.partition("/")[0]
            labelled = self._shelf.label_user(row.slot.path)
            if by and user_id and not self._shelf.labels_are_final:
                labelled = None
            if labelled and user_id not in (None, labelled):
                continue
            place = self._mirror.place(app_of(project_id, labelled or user_id), namespace)
            self._give(place, row, owner, dry_run, done)
        return done

    def adopt_observed(self, among: Iterable[Row], dry_run: bool) -> Adoption:
        operator, rows = self._binding.workspace.operator, list(among)
        names = {self._shelf.used_as(row): row.slot.path.partition("/")[0] for row in rows}
        users, done = self._mirror.uses.scopes(names), Adoption([], [])
        places: dict[MirroredScope, set[str]] = defaultdict(set)
        """For each scope, the names that it has in common with another."""

        @cache
        def place_of(namespace: str, scope: Scope) -> MirroredScope:
            return MirroredScope(namespace, scope, operator(EXTERNAL, scope))

        for row, owner in zip(rows, self._mirror.owners_of(operator(), rows), strict=True):
            path, scopes = row.slot.path, users.get(name := self._shelf.used_as(row))
            if not (scopes and self._mirror.is_unassigned(path, owner)):
                continue
            if (scope := sole(scopes)) is None:
                done.leave(path, scopes)
                for each in {*scopes} - {UNKNOWN}:
                    places[place_of(names[name], each)].add(name)
            else:
                places.setdefault(place := place_of(names[name], scope), set())
                self._give(place, row, owner, dry_run, done)
        if self._shelf.append_only and not dry_run:  # their rows have entries under other names
            for place, common in places.items():
                self._mirror.leave_all(place, common)
        return done

    def _give(
        self, place: MirroredScope, row: Row, owner: Owner | None, dry_run: bool, done: Adoption
    ) -> None:
        path = row.slot.path
        try:
            key, _ = split_path(path)[1], values.encode(row.value)
        except InvalidInput as error:  # it must not keep the rows after it from their scopes
            log.warning("%s cannot be adopted: %s", values.quote(path), error)
            done.skipped.append(path)
            return
        own = place.peek(key) if owner is None or owner.tag != place.tag else None
        if own and not is_shadow_copy(own):
            done.skipped.append(path)
        elif dry_run or self._mirror.assign(place, row, owner, Owner(place.tag)):
            done.adopted.append(path)

    def warn(self) -> None:
        """Say once that there are such rows, when a caller from whom they are hidden meets one."""
        if not self._warned:
            self._warned = True
            log.warning(
                "the wrapped store has records from before Ambit that are hidden from this "
                "project and user. The adapter's adopt(...) assigns them, and with dry_run=True "
                "lists them"
            )
