"""Random work over several queues, devices and threads, against the same steps done one by one in NumPy."""

import random
import threading

import numpy as np
import pytest
from runtime.kernels import KINDS, mix

import lanewise as lw

LENGTH = 32


class Program:
    def __init__(self, seed, devices):
        self.rng = random.Random(seed)
        self.queues = [lw.Queue(device, profile=profile) for device in devices for profile in (False, True)]
        self.queue_devices = [device for device in devices for _ in range(2)]
        self.arrays = [lw.zeros(LENGTH, np.uint32, device=d, memory=kind) for d in devices for kind in KINDS]
        self.models = [np.zeros(LENGTH, np.uint32) for _ in self.arrays]
        self.events, self.readings, self.graphs = [], [], []
        self.lock = threading.Lock()

    def pick(self, allowed=lambda array: True, avoid=None):
        """The same half of an array and of its model."""
        pairs = [(a, m) for a, m in zip(self.arrays, self.models, strict=True) if allowed(a) and m is not avoid]
        array, model = self.rng.choice(pairs)
        half = self.rng.choice([slice(0, LENGTH // 2), slice(LENGTH // 2, None), slice(None, None, 2)])
        return array[half], model[half]

    def step(self):
        rng = self.rng
        queue, device = rng.choice(list(zip(self.queues, self.queue_devices, strict=True)))
        salt = np.uint32(rng.randrange(1, 1000))
        action = rng.choice(
            ["launch"] * 4
            + ["copy", "fill", "call", "block", "read", "host", "wait_for", "download"]
            + ["capture", "replay", "replay"]
        )
        out, out_model = self.pick(lambda array: array.memory != "device" or array.device is device)
        if action in ("launch", "block"):
            x, x_model = self.pick(lambda a: a.memory != "device" or a.device is device, avoid=out_model.base)
            if action == "launch":
                self.events.append(queue.launch(mix, len(out), x, out, salt))
            else:
                lw.launch(mix, len(out), x, out, salt, device=device)
            out_model[:] = out_model * 31 + x_model + salt
        elif action == "capture":
            self.capture(queue, device)
        elif action == "replay" and self.graphs:
            self.replay(*rng.choice(self.graphs), times=rng.choice([1, 1, 2, 40]))
        elif action == "copy":
            (target, target_model), (source, source_model) = self.pick(), self.pick()
            queue.copy(target, source)
            target_model[:] = source_model.copy()
        elif action == "fill":
            queue.fill(out, salt)
            out_model[:] = salt
        elif action == "call":
            out, out_model = self.pick(lambda array: array.memory != "device")
            self.events.append(queue.call(np.add, out, salt, out))
            out_model += salt
        elif action == "host":
            with out.host() as view:
                view ^= salt
            out_model ^= salt
        elif action == "wait_for" and self.events:
            queue.wait_for(rng.choice(self.events))
        elif action == "read":
            self.readings.append((out.to_numpy(), out_model.copy()))
        else:
            self.readings.append((np.empty_like(out_model), out_model.copy()))
            queue.copy(self.readings[-1][0], out)

    def capture(self, queue, device):
        def allowed(array):
            return array.device is device and (array.memory != "shared" or device.backend == "cpu")

        steps = []
        with queue.capture() as graph:
            for _ in range(self.rng.randrange(1, 5)):
                (out, out_model), salt = self.pick(allowed), np.uint32(self.rng.randrange(1, 1000))
                x, x_model = self.pick(allowed, avoid=out_model.base)
                action = self.rng.choice(["launch", "launch", "copy", "fill"])
                if action == "launch":
                    queue.launch(mix, len(out), x, out, salt)
                    steps.append((out_model, 31, x_model, salt))
                elif action == "copy":
                    queue.copy(out, x)
                    steps.append((out_model, 0, x_model, 0))
                else:
                    queue.fill(out, salt)
                    steps.append((out_model, 0, 0, salt))
        self.graphs.append((graph, device, steps))

    def replay(self, graph, device, steps, times):
        queues = [queue for queue, home in zip(self.queues, self.queue_devices, strict=True) if home is device]
        self.events.append(self.rng.choice(queues).replay(graph, times))
        for out, factor, x, salt in steps * times:
            out[:] = out * factor + x + salt

    def run(self, steps):
        for _ in range(steps):
            with self.lock:  # It fixes the order of the calls, not of the work.
                self.step()


@pytest.mark.parametrize("seed", range(3))
def test_any_program_gives_the_serial_result(compiled_device, seed):
    others = [d for d in lw.devices() if d.backend in ("cuda", "opencl") and d is not compiled_device][:1]
    program = Program(seed, [compiled_device, lw.device("cpu"), *others])
    failures = []

    def run():
        try:
            program.run(150)
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=run) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures
    finals = [(array.to_numpy(), model) for array, model in zip(program.arrays, program.models, strict=True)]
    for queue in program.queues:
        queue.wait()
    assert all(np.array_equal(found, expected) for found, expected in finals + program.readings)
