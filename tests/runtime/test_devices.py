"""Listing, describing and choosing devices."""

import copy
import pickle

import numpy as np
import pytest
from runtime.kernels import run_script

import lanewise as lw

FIELDS = """id name vendor platform backend kind compute_units max_group_size sub_group_sizes local_memory global_memory
    float64 exact native"""


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_devices_come_in_the_stated_order():
    backends = [device.backend for device in lw.devices()]
    assert backends == sorted(backends, key=["cpu", "cuda", "opencl", "debug"].index)
    assert (lw.devices()[0].id, lw.devices()[-1].id) == ("cpu", "debug")


def test_a_device_describes_itself(backend_device):
    device = backend_device
    assert public(device) == set(FIELDS.split())
    assert device.name and device.vendor and device.kind in ("cpu", "gpu")
    assert min(device.compute_units, device.max_group_size, device.local_memory, device.global_memory) > 0
    assert device.id in repr(device) and device.name in device._repr_html_()
    with pytest.raises(AttributeError):
        device.compute_units = 1


def test_an_id_always_gives_the_same_device():
    for device in lw.devices():
        assert lw.device(device.id) is lw.device(device) is pickle.loads(pickle.dumps(device)) is copy.copy(device)
        assert lw.device(device.backend).backend == device.backend


def test_public_classes_show_only_the_contract():
    array = "shape dtype strides ndim size nbytes device memory native T reshape to_numpy host copy astype view"
    queue = lw.Queue("cpu")
    assert public(lw.empty(1, np.int8)) == set(array.split())
    assert public(queue) == set("launch copy fill call capture replay wait_for mark wait native from_native".split())
    assert public(queue.mark()) == {"wait", "done", "start_ns", "end_ns", "elapsed"}
    assert public(lw.Module) == {"from_source"}


def test_the_environment_names_the_default(monkeypatch):
    assert lw.device().id == "cpu"
    monkeypatch.setenv("LANEWISE_DEVICE", "debug")
    assert lw.device().id == lw.empty(1, np.int8).device.id == "debug"
    monkeypatch.setenv("LANEWISE_DEVICE", "tpu")
    with pytest.raises(lw.DeviceError, match="LANEWISE_DEVICE is 'tpu'.*choose from cpu"):
        lw.device()


def test_the_highest_score_wins_and_a_negative_one_rejects():
    assert lw.device(lambda d: d.id == "debug").id == "debug"
    assert lw.device(lambda d: 0).id == "cpu"
    with pytest.raises(lw.DeviceError, match="rejected every device"):
        lw.device(lambda d: -1)
    with pytest.raises(lw.LaunchError, match="must give a number"):
        lw.device(lambda d: None)


@pytest.mark.parametrize("name", ["", "cuda:99", "opencl:99", "cpu:1", "CPU"])
def test_an_unknown_device_is_an_error(name):
    with pytest.raises(lw.DeviceError, match="There is no device"):
        lw.device(name)


def test_gpu_is_a_gpu_or_an_error():
    if any(device.kind == "gpu" for device in lw.devices()):
        assert lw.device("gpu").kind == "gpu"
    else:
        with pytest.raises(lw.DeviceError, match="There is no GPU.*install"):
            lw.device("gpu")


def test_without_the_extras_the_cpu_works_and_errors_say_what_to_install(tmp_path):
    script = """
        lw.zeros(3, np.uint32).to_numpy()
        assert not {"pyopencl", "cuda.bindings"} & set(sys.modules)
        sys.modules.update(dict.fromkeys(["pyopencl", "cuda", "cuda.bindings"]))
        print([device.id for device in lw.devices()])
        for name in ("cuda", "opencl:0"):
            try:
                lw.device(name)
            except lw.DeviceError as error:
                print(error)
    """
    found, cuda, opencl = run_script(tmp_path, script).stdout.splitlines()
    assert found == "['cpu', 'debug']"
    assert 'pip install "lanewise[cuda]"' in cuda and 'pip install "lanewise[opencl]"' in opencl
