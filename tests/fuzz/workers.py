"""A process that checks kernels, and is replaced when one crashes or hangs it."""

import faulthandler
import multiprocessing

from fuzz.check import check
from fuzz.failures import Failure


class Worker:
    def __init__(self, patience):
        self.patience = patience
        self._process = None

    def check(self, source, target):
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._process.start()
            theirs.close()
        self._pipe.send((source, target))
        if not self._pipe.poll(self.patience):
            self.close()
            return Failure("hang", f"no answer in {self.patience} s")
        try:
            return self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            code = self._process.exitcode
            self.close()
            return Failure("crash", f"the process ended with code {code}")

    def close(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None


def _serve(pipe):
    faulthandler.enable(all_threads=False)
    while True:
        try:
            job = pipe.recv()
        except EOFError:
            return
        pipe.send(check(*job))
