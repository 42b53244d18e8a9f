"""Runs the compiler on a thread of its own, so that it does not depend on its caller's stack or floating-point mode.

The caller only waits, so a signal reaches it at once, even while LLVM or a driver's compiler is busy.
"""

import atexit
import contextlib
import contextvars
import ctypes
import functools
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_STACK_BYTES = 32 << 20
_POLL_SECONDS = 0.05
"""On Windows, no signal ends a wait."""

COMPILING = threading.RLock()
"""Held for all compile work. Take it yourself only for short work that must not overlap a compile or a fork."""
_STARTING = threading.RLock()
_ABANDONED: list[threading.Thread] = []

# A fork waits for a compile to end. Otherwise the child would inherit these locks, and LLVM's, held by no thread.
if hasattr(os, "register_at_fork"):
    for _lock in (_STARTING, COMPILING):
        os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class _Abandoned(BaseException):
    """Ends work whose caller has stopped waiting."""


class _Compiler(threading.Thread):
    def __init__(self, work: Callable[[], object]) -> None:
        super().__init__(name="lanewise compiler", daemon=True)
        self.work = functools.partial(contextvars.copy_context().run, work)
        self.outcome: Future[object] = Future()
        self.errands: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        """What the caller is to run, and then None."""
        self.is_abandoned = False

    def run(self) -> None:
        _settle(self.outcome, functools.partial(_run_here, self.work))
        del self.work
        self.errands.put(None)

    def serve(self) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                if (errand := self.errands.get(timeout=_POLL_SECONDS)) is None:
                    return self.join()
                errand()


def compile_work(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Makes `function` run on the compiler's thread, under `COMPILING`. Such functions may call each other."""

    @functools.wraps(function)
    def run(*args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        work = functools.partial(function, *args, **keywords)
        if isinstance(threading.current_thread(), _Compiler):
            stop_if_abandoned()
            return work()
        if COMPILING._is_owned():  # type: ignore[attr-defined]
            return _run_here(work)
        compiler = _Compiler(work)
        try:
            if not _start(compiler):
                return _run_here(work)
            compiler.serve()
        except BaseException:
            compiler.is_abandoned = True
            _ABANDONED[:] = [thread for thread in (*_ABANDONED, compiler) if thread.is_alive()]
            raise
        try:
            return compiler.outcome.result()  # type: ignore[return-value]
        finally:
            del compiler.outcome  # An error's traceback holds this frame, which must not hold the error.

    return run


def stop_if_abandoned() -> None:
    """Call it between the stages of long work."""
    if getattr(threading.current_thread(), "is_abandoned", False):
        raise _Abandoned


def on_caller(read: Callable[[], _Result]) -> _Result:
    """Runs the user's code in the thread that asked for the compile, whose thread-local state and locks it may need."""
    compiler = threading.current_thread()
    if not isinstance(compiler, _Compiler):
        return read()
    outcome: Future[_Result] = Future()
    COMPILING.release()  # That code may itself launch a kernel.
    try:
        compiler.errands.put(functools.partial(_settle, outcome, read, Exception))
        while not outcome.done():
            stop_if_abandoned()
            with contextlib.suppress(TimeoutError):
                outcome.exception(_POLL_SECONDS)
    finally:
        COMPILING.acquire()
    return outcome.result()


@contextlib.contextmanager
def default_float_mode() -> Iterator[None]:
    """Rounds to nearest and keeps subnormals, whatever PyTorch, JAX or a library built with -ffast-math has set."""
    library, saved = _c_library(), ctypes.create_string_buffer(64)
    library.fegetenv(saved)
    try:
        if sys.platform == "win32":
            library._fpreset()
        elif sys.platform == "darwin":
            library.fesetenv(ctypes.byref(ctypes.c_char.in_dll(library, "_FE_DFL_ENV")))
        else:
            library.fesetenv(ctypes.c_void_p(-1))
        yield
    finally:
        library.fesetenv(saved)


@functools.cache
def _c_library() -> ctypes.CDLL:
    return ctypes.PyDLL("ucrtbase" if sys.platform == "win32" else None)


def _run_here(work: Callable[[], _Result]) -> _Result:
    with COMPILING, default_float_mode():
        stop_if_abandoned()
        return work()


def _settle(outcome: Future[_Result], work: Callable[[], _Result], caught: type[BaseException] = BaseException) -> None:
    try:
        outcome.set_result(work())
    except caught as error:
        outcome.set_exception(error)
    finally:
        del outcome


def _start(compiler: _Compiler) -> bool:
    """False if there is no thread to be had: the process is ending, or is at a limit."""
    if sys.is_finalizing():
        return False
    with _STARTING:
        usual = threading.stack_size(_STACK_BYTES)
        try:
            compiler.start()
        except RuntimeError:
            return False
        finally:
            threading.stack_size(usual)
    return True


@atexit.register
def _finish_abandoned_work() -> None:
    """LLVM's destructors must not run under it. They do not run at all in a process that Ctrl-C ends."""
    if not isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        for thread in _ABANDONED:
            thread.join()
