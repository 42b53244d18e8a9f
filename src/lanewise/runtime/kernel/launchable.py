"""What a kernel and a Module's function share: the descriptions of the launches that they have had."""

from collections.abc import Callable

from lanewise.runtime.schedule.task import Task

Followed = Task | bool
"""A launch's task; True if it has run already; False if no description matches it."""
Description = tuple[bytes, object]

MAX_DESCRIPTIONS = 64


class Launchable:
    _descriptions: list[Description] | tuple[()] = ()
    _flattenings: "Launchable | None" = None
    """Has the descriptions by which a gradient takes its launches apart."""
    _applications: "Launchable | None" = None
    """Has those by which `lw.apply` does."""

    def _follow(self, size: object, args: tuple[object, ...], group: object, device: object, line: object) -> Followed:
        """Native code takes its place once there is a description."""
        return False

    def _remember(self, description: Description, follower: Callable[[list[Description]], object]) -> None:
        descriptions = [description, *self._descriptions[: MAX_DESCRIPTIONS - 1]]
        vars(self).update(_descriptions=descriptions, _follow=follower(descriptions))

    def _forget(self) -> None:
        for name in ("_descriptions", "_follow", "_flattenings", "_applications"):
            vars(self).pop(name, None)
