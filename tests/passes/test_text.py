"""The IR's text reads back as it was written, and the verifier names what is wrong with it."""

import math
import re

import numpy as np
import pytest
import testing_devices
from fuzz.check import load
from fuzz.data import Data
from fuzz.generator import generate

import lanewise as lw
from lanewise.ir import show, verify
from lanewise.ir.parser import parse


def assert_reads_back(text):
    function = parse(text)
    verify(function)
    assert show(function) == text


@pytest.mark.filterwarnings("ignore::lanewise.KernelWarning")
@pytest.mark.parametrize("seed", range(8))
def test_random_kernels_read_back(seed):
    module = load(str(generate(seed, brief=True)))
    size, data_seed = module.LAUNCHES[0]
    kernel, arguments = lw.kernel(**module.OPTIONS)(module.kernel), module.arguments(Data(data_seed, size))
    call = testing_devices.call_of(kernel, size, *arguments, group_size=module.GROUP_SIZE)
    assert_reads_back(show(call.kernel.function))


def awkward(größe, out):
    i = lw.global_id(0)
    print(f"{{# '{größe[i]!r:>9}\n", -math.nan)
    assert i < 99, "a ] # b"
    for k in range(i):
        out[i] += math.sin(größe[k]) if k % 3 else -math.nan
    lw.atomic.max(out, 0, lw.sub_group.reduce(größe[i]))


def test_names_and_messages_stay_text(compiled_device):
    arguments = lw.kernel(awkward), 64, np.zeros(64, np.float32), np.zeros(64, np.float32)
    assert_reads_back(show(testing_devices.call_of(*arguments, group_size=32).kernel.function))
    assert_reads_back(lw.explain(*arguments, group_size=32, device=compiled_device).ir)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("%1: f32 = add %0, %0", "wrong types"),
        ("%1: f32 = load[3] %0", "has no Buffer"),
        ("%1: i64 = neg[3] %0", "wrong types"),
        ("%1: i64 = element[@x] %0, %0", "wrong types"),
        ("barrier", "outside a group kernel"),
        ("break_if True:bool", "wrong types"),
    ],
)
def test_the_verifier_names_the_problem(line, problem):
    with pytest.raises(AssertionError, match=re.escape(problem)):
        verify(parse(f"kernel k(x: float32[1]) ndim=1\n  %0: i64 = global_id[0]\n  {line}"))
