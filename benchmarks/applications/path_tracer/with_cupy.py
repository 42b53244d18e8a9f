"""One CUDA kernel takes all of a pixel's samples, and a warp has a patch of 8 by 4 pixels."""

from pathlib import Path

import cupy as cp
import numpy as np

trace = cp.RawKernel(Path(__file__).with_name("trace.cu").read_text(), "trace", ("--use_fast_math",))


def run(scene, camera, width, height, samples, device):
    film = cp.empty((height, width, 3), np.float32)
    arrays = [cp.asarray(array, order="C") for array in (*scene, np.vstack(camera))]
    numbers = np.int32([len(scene.boxes) // 2, width, height, samples])
    trace(((width + 7) // 8, (height + 15) // 16), (8, 16), (film, *arrays, *numbers))
    return film.get()
