"""Each example at a small size, against NumPy, SciPy or a formula."""

import importlib
import math
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, spatial

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.filterwarnings("error::lanewise.KernelWarning")


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("path_tracer", {"width": 32, "samples": 2}),
        ("waves", {"width": 160, "steps": 50}),
        ("image_pipeline", {}),
        ("wave_speed", {"side": 40, "iterations": 2}),
    ],
)
def test_a_picture_is_written(example, name, options, tmp_path):
    example(name).main(out=tmp_path / "picture.png", **options)
    assert np.asarray(Image.open(tmp_path / "picture.png")).std() > 10


def test_the_path_tracer_agrees_with_cpython(example, compiled_device):
    tracer = example("path_tracer")
    ours, cpython = (tracer.render(*tracer.still_life(20), 5, 3, 1, device) for device in (compiled_device, "debug"))
    assert np.isclose(ours, cpython, atol=0.01).mean() > 0.9  # a rounding can send a path elsewhere
    assert 0.2 < np.median(ours) < 0.8


def test_a_lamp_lights_a_floor_by_its_form_factor(example, compiled_device):
    seen, expected = example("path_tracer").light_under_a_lamp(16, compiled_device)
    assert seen == pytest.approx(expected, rel=0.01)


@pytest.mark.needs("float64")
@pytest.mark.skip_on("opencl", reason="its compiler takes too long")
def test_group_statistics_agree_with_pandas(example, compiled_device, tmp_path, capsys):
    pytest.importorskip("pandas")
    pytest.importorskip("matplotlib")
    example("group_statistics").main(300, tmp_path / "picture.png", compiled_device)
    assert "agree with pandas" in capsys.readouterr().out
    assert np.asarray(Image.open(tmp_path / "picture.png")).std() > 10


def test_waves_agree_with_numpy(example, compiled_device):
    waves = example("waves")
    wall = waves.two_slits(90, 160)
    y, x = np.indices(wall.shape)
    border = np.minimum.reduce([x, y, 159 - x, 89 - y])
    damping = 1 - 0.25 * (np.maximum(waves.SPONGE - border, 0) / waves.SPONGE) ** 2
    previous = current = np.zeros(wall.shape)
    for step in range(80):
        drive = 0.1 * math.sin(math.tau * step * waves.COURANT / waves.WAVELENGTH) * (x == waves.SPONGE)
        new = current + (current - previous) * damping + waves.COURANT**2 * ndimage.laplace(current) + drive
        previous, current = current, np.where(wall | (border == 0), 0, new)
    np.testing.assert_allclose(waves.simulate(wall, 80, compiled_device), current, atol=1e-4)


def test_the_wave_speed_is_recovered(example):
    module = example("wave_speed")
    found = module.recover(truth := module.body(64), 8)
    assert np.linalg.norm(found - truth) < 0.7 * np.linalg.norm(module.WATER - truth)


def test_the_image_pipeline_agrees_with_scipy(example, compiled_device):
    pipeline = example("image_pipeline")
    picture = np.asarray(Image.open(pipeline.SAMPLE).convert("RGB"))[::5, ::5]
    blurred = picture.astype(int)
    for axis in (1, 0):
        blurred = (ndimage.correlate1d(blurred, pipeline.BINOMIAL, axis, mode="nearest") + 8) // 16
    luma = blurred @ [0.299, 0.587, 0.114]
    edges = np.hypot(*(ndimage.sobel(luma, axis, mode="nearest") for axis in (0, 1)))
    expected = np.rint(blurred / 32) * 32 * np.clip(1.5 - edges / 40, 0, 1)[..., None]
    np.testing.assert_allclose(pipeline.cartoon(picture, compiled_device), expected.clip(0, 255), atol=1.01)


def test_monte_carlo_agrees_with_the_formula(example, compiled_device):
    pricing = example("monte_carlo")
    market = pricing.Market(spot=100, strike=100, rate=0.05, volatility=0.2, years=1)
    estimate, error = pricing.price(market, pricing.european, 100_000, 4, compiled_device)
    assert pricing.black_scholes(market) == pytest.approx(10.4506, abs=1e-4)
    assert abs(estimate - 10.4506) < 4 * error < 0.2


def test_an_asian_option_costs_less_than_a_european(example, capsys):
    example("monte_carlo").main(paths=20_000, steps=8)
    lines = [line for line in capsys.readouterr().out.splitlines() if " call: " in line]
    european, asian = (float(line.split()[2]) for line in lines)
    assert 0 < asian < 0.7 * european


def test_an_ispc_library_runs_between_two_kernels(example):
    peers = Path(os.environ.get("LANEWISE_PEERS", ROOT / ".peers"))
    ispc = shutil.which("ispc") or shutil.which("ispc", path=peers / "bin")
    if not (ispc and shutil.which("cc")):
        pytest.skip("needs ispc and cc; benchmarks/install-peers.sh brings the first")
    calls = example("ispc_library")
    np.testing.assert_array_equal(calls.round_trip(calls.build(ispc), 1001), np.arange(1, 1002))


@pytest.mark.parametrize("torch_device", ["cpu", "cuda"])
def test_the_model_learns_as_it_does_in_plain_pytorch(example, torch_device):
    torch = pytest.importorskip("torch")
    if torch_device == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch has no CUDA device")
    training, losses = example("torch_autograd"), []
    for recurrence in (training.with_a_kernel, training.with_a_loop):
        torch.manual_seed(0)
        step = training.trainer(training.Denoiser(recurrence), torch_device)
        losses.append([step() for _ in range(5)])
    torch.testing.assert_close(*losses, rtol=1e-4, atol=0)
    assert losses[0][-1] < losses[0][0]


def test_the_elastic_body_falls_as_galileo_says_and_finds_its_target(example, capsys, tmp_path):
    example("elastic_body").main(side=7, rounds=3, out=tmp_path / "picture.png")
    off_parabola, off_target = map(float, re.findall(r"([\d.]+) cells", capsys.readouterr().out))
    assert off_parabola < 0.01 and off_target < 2
    assert np.asarray(Image.open(tmp_path / "picture.png")).std() > 10


def test_the_atoms_have_the_energy_of_all_pairs_and_keep_it(example, compiled_device):
    dynamics = example("molecular_dynamics")
    atoms = dynamics.Atoms(*dynamics.hot_crystal(7), compiled_device)
    history = dynamics.melt(atoms, range(1))
    tree = spatial.KDTree(atoms.position.to_numpy().astype(float) % atoms.side, boxsize=atoms.side)
    distances = tree.sparse_distance_matrix(tree, 2.5, output_type="ndarray")["v"]
    sixth = distances[distances > 0] ** -6
    assert history[-1, 0] == pytest.approx(2 * (sixth**2 - sixth - 2.5**-12 + 2.5**-6).sum() / atoms.n, abs=1e-3)
    assert np.ptp(history.sum(axis=1)) < 0.005 and np.ptp(history[:, 0]) > 1
    assert dynamics.draw(atoms).std() > 10
