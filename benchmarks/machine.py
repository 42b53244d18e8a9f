"""Where the benchmarks and their peers are, and how many cores they may use."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS = Path(os.environ.get("LANEWISE_PEERS", ROOT / ".peers")).resolve()
THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
