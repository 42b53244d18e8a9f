"""One measurement for latency.py, in a new process that imports only its own contender."""

import sys
import time
import timeit

import numpy as np

SMALL = 64
SIDE = 768


def lanewise_calls():
    import lanewise as lw
    from benchmarks.programs.small import increment
    from lanewise.demos.noise import turbulence

    launches = dict.fromkeys(("small_launch", "parallel_launch"), lambda a: lw.launch(increment, SMALL, a))
    return launches | {"noise": lambda image: lw.launch(turbulence, image.shape, image)}


def numba_calls():
    from benchmarks.peers.numba_kernels import increment, increment_in_parallel, noise_with

    return {
        "small_launch": lambda a: increment(a),
        "parallel_launch": lambda a: increment_in_parallel(a),
        "noise": lambda image: noise_with(permutation())(image, np.int32(SIDE)),
    }


def taichi_calls():
    from benchmarks.peers.taichi_kernels import increment, increment_in_parallel, noise

    return {
        "small_launch": lambda a: increment(a),
        "parallel_launch": lambda a: increment_in_parallel(a),
        "noise": lambda image: noise(permutation(), image, SIDE),
    }


def permutation():
    """Any permutation is the same work; importing the demo's would charge the peers for importing Lanewise."""
    return np.tile(np.arange(256, dtype=np.int32) * 167 % 256, 2)


def main(contender, task):
    call = {"lanewise": lanewise_calls, "numba": numba_calls, "taichi": taichi_calls}[contender]()[task]
    if task != "noise":
        small = np.zeros(SMALL, np.float32)
        call(small)
        seconds = min(timeit.repeat(lambda: call(small), number=2000, repeat=20)) / 2000
        assert (small == 1 + 2000 * 20).all()
    else:
        image = np.zeros((SIDE, SIDE), np.float32)
        seconds = timeit.timeit(lambda: call(image), number=1)
        assert 0.1 < image.mean() < 0.5
    print(seconds, time.time())


if __name__ == "__main__":
    main(*sys.argv[1:])
