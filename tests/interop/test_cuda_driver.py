"""Several GPUs, and drivers and GPUs that are too old or too new, against a stand-in for the driver."""

import pytest

bindings = pytest.importorskip("cuda.bindings")
from interop import stand_in_cuda  # noqa: E402


def test_a_producer_is_asked_on_its_own_device_and_the_thread_keeps_its_context():
    script = """
    driver = install()

    class Foreign:
        def __init__(self, array, number):
            self.array, self.number = array, number

        def __dlpack_device__(self):
            return 2, self.number

        def __dlpack__(self, **options):
            if driver.current_device() != self.number:
                raise BufferError("its device is not current")
            return self.array.__dlpack__(**options)

    for stack in ([], [1], [2]):
        for number in (1, 0):
            driver.stack[:] = stack
            foreign = Foreign(lw.asarray(np.arange(4), device=f"cuda:{number}"), number)
            assert driver.stack == stack
            array, out = lw.asarray(foreign), np.zeros(4, int)
            lw.Queue(f"cuda:{1 - number}").copy(out, foreign).wait()
            assert array.device.id == f"cuda:{number}" and array.to_numpy().tolist() == out.tolist() == [0, 1, 2, 3]
            adopted = lw.Queue.from_native(lw.Queue(array.device))
            assert f"cuda:{number}" in repr(adopted) and driver.stack == stack
    """
    stand_in_cuda.run(script)


def test_it_says_what_is_needed():
    major = int(bindings.__version__.partition(".")[0])
    cases = {
        "version=11_080": "driver is for CUDA 11.8; install NVIDIA's driver, release 580 or later (525 for CUDA 12)",
        "version=12_080": 'pip install "lanewise[cuda12]", or install a driver for CUDA 13 (release 580 or later)',
        "compiler=(11, 8)": "NVRTC is for CUDA 11",
        "compiler=None": f'NVRTC is not installed; run pip install "lanewise[cuda{major}]"',
        "capability=61": "a GPU from Turing (sm_75) on, and this is sm_61",
        "capability=130": "NVRTC 13.0 does not know this GPU (sm_130)",
    }
    script = f"""
    from lanewise.drivers.cuda import find_devices

    for options in {list(cases)}:
        eval(f"install({{options}})")
        try:
            print(find_devices())
        except lw.DeviceError as error:
            print(error)
    """
    for line, words in zip(stand_in_cuda.run(script).splitlines(), cases.values(), strict=True):
        assert words in line


def test_a_driver_for_cuda_12_is_enough():
    script = """
    import cuda.bindings

    cuda.bindings.__version__ = "12.9.4"
    install(version=12_020, compiler=(12, 8))
    print(lw.device("cuda:1").platform, lw.asarray([1, 2], device="cuda:1").to_numpy())
    try:
        lw.Module.from_source("", "cuda:1")
    except lw.DeviceError as error:
        print(error)
    """
    first, second = stand_in_cuda.run(script).splitlines()
    assert first == "CUDA 12.2 [1 2]" and "release 550" in second
