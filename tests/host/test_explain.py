"""`lw.explain` puts the right notes on the right lines, and runs nothing."""

import html.parser

import numpy as np
import pytest

import lanewise as lw


def fetch(x, place):
    return x[place]


@lw.kernel
def mixed(x, places, out):
    i = lw.global_id(0)
    v = x[i]
    w = fetch(x, places[i])
    if v > x[0]:  # <b>&
        out[i] = np.float32(np.float64(w) / 3.1)


def arguments():
    return np.arange(64, dtype=np.float32), np.arange(64, dtype=np.int32), np.zeros(64, np.float32)


def notes_at(explanation, code):
    [line] = [line for line in str(explanation).splitlines() if code in line]
    return line.partition("<-")[2]


def test_notes_by_line(compiled_device):
    x, places, out = arguments()
    explanation = lw.explain(mixed, 64, x, places, out, device=compiled_device)
    assert str(explanation).startswith(f"mixed on {compiled_device.id}") and not out.any()
    assert notes_at(explanation, "global_id") == ""
    assert "contiguous load of x" in notes_at(explanation, "v = x[i]")
    assert "gather" in notes_at(explanation, "return x[place]") and "check" in notes_at(explanation, "return x[place]")
    assert "diverge" in notes_at(explanation, "if v >") and "uniform" in notes_at(explanation, "if v >")
    assert "float64" in notes_at(explanation, "/ 3.1")
    assert explanation.ir.startswith("kernel mixed")
    assert {"cpu": "@run", "cuda": "__global__", "opencl": "__kernel"}[compiled_device.backend] in explanation.source
    assert isinstance(explanation.assembly, str) and explanation.assembly


def test_it_shows_the_variant_for_these_arguments():
    x, places, out = arguments()
    assert "contiguous" not in notes_at(lw.explain(mixed, 32, x[::2], places, out), "v = x[i]")
    assert "contiguous" in notes_at(lw.explain(mixed, 32, x, places, out), "v = x[i]")


def test_source_stays_text_in_html():
    class Reader(html.parser.HTMLParser):
        tags, texts = set(), []
        handle_data = texts.append

        def handle_starttag(self, tag, attributes):
            self.tags.add(tag)

    Reader().feed(lw.explain(mixed, 64, *arguments())._repr_html_())
    assert "    if v > x[0]:  # <b>&" in Reader.texts and Reader.tags == {"div", "strong", "table", "tr", "td"}


@pytest.mark.parametrize(("size", "name"), [(0, "cpu"), (64, "debug")])
def test_launches_that_compile_nothing(size, name):
    explanation = lw.explain(mixed, size, *arguments(), device=name)
    assert "v = x[i]" in str(explanation) and explanation.ir and explanation.source


@pytest.mark.parametrize("group_size", [None, 32])
def test_a_launch_that_reduces(compiled_device, group_size):
    @lw.kernel
    def picked(x, places, out):
        i = lw.global_id(0)
        out[i] = 1 if group_size is None else lw.local_id(0)
        return fetch(x, places[i])

    x, places, out = arguments()
    explanation = lw.explain(picked, 64, x, places, out, group_size=group_size, device=compiled_device, reduce=max)
    assert "check" in notes_at(explanation, "return x[place]") and not out.any()


def test_it_checks_as_a_launch_does():
    with pytest.raises(lw.LaunchError, match="`out`"):
        lw.explain(mixed, 64, *arguments()[:2])
