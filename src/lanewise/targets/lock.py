"""The lock that a thread holds while it compiles."""

import os
import threading

COMPILING = threading.RLock()

# A fork waits for a compile to end. Otherwise the child would inherit this lock, and LLVM's, held by no thread.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=COMPILING.acquire, after_in_parent=COMPILING.release, after_in_child=COMPILING.release)
