"""Queues, events and graphs. `timeline` orders their tasks, `progress` waits for them, and `faults` delivers errors."""
