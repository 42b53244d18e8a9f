"""A few seeds of the generator of objects, and proof that it notices a stale kernel."""

import collections

import pytest

import lanewise as lw
from fuzz.objects.story import DisagreementError, check, generate
from lanewise.frontend.objects import captures


@pytest.mark.needs("float64")
def test_each_launch_agrees_or_is_refused(backend_device):
    seeds = range(40 if backend_device.backend in ("cpu", "debug") else 6)
    launches = sum((check(generate(seed), backend_device) for seed in seeds), collections.Counter())
    assert launches["agreed"] > 2 * launches["refused"]


def test_it_notices_when_globals_are_not_watched(monkeypatch):
    monkeypatch.setattr(captures, "read_global", lambda cx, namespace, name: namespace.get(name, captures.MISSING))
    with pytest.raises(DisagreementError):
        for seed in range(40):
            check(generate(seed), lw.device("cpu"))
