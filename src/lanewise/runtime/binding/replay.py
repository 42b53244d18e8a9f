"""Remembers a queue's GPU work, so that repeating a launch skips binding and placing its arguments."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from lanewise.drivers.base import Revise
from lanewise.runtime.device import Device
from lanewise.runtime.interop import dlpack, imports
from lanewise.runtime.memory.view import View
from lanewise.runtime.schedule.task import Task
from lanewise.runtime.schedule.timeline import Timeline

from .launches import Prepared
from .recognition import Pattern, Recogniser, Unrecognisable

_CAPACITY = 512
_MOST_FORMS = 8
"""For one kernel. They are tried in turn, the newest first."""


@dataclass
class _Form:
    """What a kernel's launches with the same types share. It lasts as long as a replay of one."""

    tag: object
    recogniser: Recogniser


@dataclass(slots=True)
class Replay:
    task: Task
    references: list[weakref.ref[Any]]
    """To its arrays, which it must not keep alive. The end of one is the entry's too."""
    form: _Form | None = None
    is_current: Callable[[], bool] = lambda: True
    revise: Revise | None = None


class Replays(dict[Hashable, Replay]):
    def __init__(self, device: Device, timeline: Timeline) -> None:
        self.recognisers: dict[Any, tuple[Recogniser, ...]] = {}
        """By kernel."""
        self._device, self._timeline = device, timeline
        self._forms: weakref.WeakValueDictionary[Hashable, _Form] = weakref.WeakValueDictionary()
        self._seen_once: set[int] = set()
        self._lenders: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def remember(self, key: Hashable, task: Task, owners: Iterable[Any], *rest: Any) -> None:
        if len(self) >= _CAPACITY:
            self.clear()
        forget = functools.partial(self.pop, key)  # It takes the dead reference as its default.
        self[key] = Replay(task, [weakref.ref(owner, forget) for owner in owners], *rest)

    def remember_launch(
        self, kernel: Any, size: Any, group_size: Any, args: tuple[Any, ...], prepared: Prepared
    ) -> None:
        """From its second time on, so that launches whose arrays always change do not push the others out."""
        task, call, uses, launch = prepared
        assert launch is not None
        if any(history.lender for history in (*task.reads, *task.writes)):
            return
        arrays = [array._key for _, array, _ in uses if isinstance(array, View)]
        if not self._is_seen((kernel, call and call.size, *arrays)):
            return
        try:
            pattern = Pattern(kernel, size, group_size, args, prepared)
        except Unrecognisable:
            return
        # Other libraries' arrays have no history, and each launch holds its own.
        own = {view._allocation for view in pattern.views}
        reads, writes = ([history for history in side if history in own] for side in (task.reads, task.writes))
        task = Task(task.run, reads, writes, task.place, blocks=False, load=None if call is None else launch.load)
        checks = () if call is None else (call.kernel.is_current, launch.reviser())
        form = self._form(kernel, pattern)
        self.remember((form.tag, *pattern.key), task, [view._family for view in pattern.views], form, *checks)

    def _is_seen(self, outline: Hashable) -> bool:
        if (digest := hash(outline)) in self._seen_once:
            return True
        if len(self._seen_once) >= _CAPACITY:
            self._seen_once.clear()
        self._seen_once.add(digest)
        return False

    def _form(self, kernel: Any, pattern: Pattern) -> _Form:
        """Its recogniser is now the kernel's first."""
        if (form := self._forms.get(pattern.form)) is None:
            tag, timeline = object(), self._timeline
            made = pattern.recogniser(
                tag=tag, find=self.get, repeat=timeline.repeat, borrow=self._borrow, hold=timeline.hold
            )
            form = self._forms[pattern.form] = _Form(tag, made)
            weakref.finalize(form, self._withdraw, kernel, made)
        self._withdraw(kernel, form.recogniser)
        self.recognisers[kernel] = (form.recogniser, *self.recognisers.get(kernel, ()))[:_MOST_FORMS]
        return form

    def _withdraw(self, kernel: Any, recogniser: Recogniser) -> None:
        if others := tuple(other for other in self.recognisers.pop(kernel, ()) if other is not recogniser):
            self.recognisers[kernel] = others

    def _borrow(self, value: Any) -> dlpack.Export:
        stream = self._timeline.stream
        if imports.gpu_of(value, "") is not self._device or stream is None:
            raise Unrecognisable
        if id(value) not in self._lenders:  # Holding the same arrays for longer takes no more of their memory.
            self._timeline.poll()
            with contextlib.suppress(TypeError):
                self._lenders[id(value)] = value
        return imports.borrow(value, "", self._device, stream)
