"""Objects and dicts as arguments, and methods as kernels, against CPython."""

import abc
import copy
import functools
import pickle
import types

import numpy as np
import pytest
import scipy.sparse
from conformance.support import line_of, run_in_python

import lanewise as lw


class Law(abc.ABC):
    @abc.abstractmethod
    def force(self, x): ...


class Spring(Law):
    def __init__(self, stiffness):
        self.stiffness = stiffness

    def force(self, x):
        return -self.stiffness * x


class Preloaded(Spring):
    def force(self, x):
        return super().force(x) + 1


class Chain:
    DRAG = 2

    def __init__(self):
        self.x, self.other = np.arange(9, dtype=np.float32), np.zeros(9, np.float32)
        self.law, self.options, self.notes, self.__gain = Spring(3), {"ends": "free", "push": 1}, {"unread"}, 1

    @property
    def count(self):
        return len(self.x)

    @functools.cached_property
    def weights(self):
        return np.arange(9, dtype=np.int16)

    def pull(self, i):
        return self.law.force(self.x[i] - self.x[i - 1]) * self.__gain

    @lw.kernel
    def step(self, dt):
        i = lw.global_id(0)
        pull = self.pull(i) if i else self.options["ends"] == "free"
        self.other[i] = dt * pull + self.DRAG * self.options.get("push", 5) + self.weights[i] + self.count


def test_no_change_between_launches_is_missed(backend_device):
    chain, queue = Chain(), lw.Queue(backend_device)
    for change in (
        lambda: None,
        lambda: vars(chain).update(x=chain.other, other=chain.x),
        lambda: vars(chain.law).update(stiffness=0.5),
        lambda: vars(chain).update(law=Preloaded(2), DRAG=7, _Chain__gain=2),
        lambda: chain.options.pop("push"),
        lambda: vars(chain).update(x=np.arange(20, dtype=np.int8)[::2], weights=np.ones(9, bool)),
        lambda: vars(chain).update(pull=lambda i: i * i),
    ):
        change()
        twin = copy.deepcopy(chain)
        run_in_python(Chain.step.__wrapped__, 9, twin, 0.5)
        for launch in (functools.partial(lw.launch, device=backend_device), lambda *a: queue.launch(*a).wait()):
            chain.other[:] = -1
            launch(chain.step, 9, 0.5)
            assert chain.other.tolist() == twin.other.tolist()


def test_lists_and_whole_dicts_in_an_object_are_taken_at_each_launch(backend_device):
    class Scale:
        def __init__(self, by):
            self.by = by

    def shifted(x, up=0, down=0):
        return x + up - down

    class Model:
        def __init__(self):
            self.layers, self.rows, self.out = [Scale(2.0)], [[1, 2], [3, 4]], np.zeros(4)
            self.columns, self.options = {"a": np.arange(4.0)}, {"up": 1}

        def apply(self):
            i = lw.global_id(0)
            total = self.rows[1][i % 2] + len(self.columns) + getattr(self, "bias", 0) + hasattr(self, "flag")
            for name, column in self.columns.items():
                total = total * 2 + column[i] * (name == "a") + sum(self.columns[key][0] for key in self.columns)
            for layer in self.layers:
                total *= layer.by
            self.out[i] = shifted(total, **self.options) + (self.rows[0] == [1, 2])

    model, kernel = Model(), lw.kernel(Model.apply)
    for change in (
        lambda: None,
        lambda: model.rows[1].reverse(),
        lambda: model.layers.append(Scale(3.0)),
        lambda: setattr(model.layers[0], "by", 5.0),
        lambda: model.columns.update(b=np.ones(4)),
        lambda: model.columns.update(a=model.columns.pop("a")),
        lambda: vars(model).update(bias=7, flag=None, options={"down": 2}),
    ):
        change()
        run_in_python(Model.apply, 4, model)
        expected, model.out = model.out, np.zeros(4)
        lw.launch(kernel, 4, model, device=backend_device)
        assert model.out.tolist() == expected.tolist()


def test_an_object_with_a_kernel_pickles():
    chain = Chain()
    lw.launch(chain.step, 9, 1)
    twin = pickle.loads(pickle.dumps(chain))
    twin.other[:] = 0
    lw.launch(twin.step, 9, 1)
    assert twin.other.tolist() == chain.other.tolist()


def test_only_self_binds():
    class Tools:
        @lw.kernel
        def fill(out, value):  # noqa: N805
            out[lw.global_id(0)] = value

    lw.launch(Tools().fill, 2, out := np.zeros(2, int), 3)
    assert out.tolist() == [3, 3]


def test_a_sparse_matrix_is_an_object(backend_device):
    @lw.kernel
    def multiply(a, x, out):
        i = lw.global_id(0)
        row = slice(a.indptr[i], a.indptr[i + 1])
        out[i] = a.data[row] @ x[a.indices[row]]

    dense, x = np.tril(np.arange(25, dtype=np.int32).reshape(5, 5) % 3), np.arange(5, dtype=np.int32)
    lw.launch(multiply, 5, scipy.sparse.csr_array(dense), x, out := np.zeros_like(x), device=backend_device)
    assert (out == dense @ x).all()


def rebind_attribute(p):
    p.x = 2


def rebind_item(p):
    p.options["push"] = 2


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda p: p.speed, "`p` has no attribute `speed`"),
        (lambda p: p.options["pull"], "`p.options` has no key 'pull'"),
        (lambda p: p.options[lw.global_id(0)], "must be a constant string"),
        (rebind_attribute, "cannot set an attribute"),
        (rebind_item, "cannot rebind an item of `p.options`"),
    ],
)
def test_a_mistake_names_its_line(body, words):
    @lw.kernel
    def use(p):
        body(p)

    with pytest.raises(lw.CompileError, match=words) as caught:
        lw.launch(use, 1, Chain())
    assert caught.value.lineno == line_of(body, "p.")


def test_a_part_that_goes_wrong_after_good_launches_is_named():
    @lw.kernel
    def first(p, out):
        out[0] = p.values[0]

    holder, out = types.SimpleNamespace(values=[1]), np.zeros(1, int)
    lw.launch(first, 1, holder, out)
    for values, words in (([1] * 100, "pass a NumPy array"), (np.ones(2, object), "dtype object")):
        holder.values = values
        with pytest.raises(lw.LaunchError, match=f"`p.values`.*{words}"):
            lw.launch(first, 1, holder, out)
    del holder.values
    with pytest.raises(lw.CompileError, match="no attribute `values`"):
        lw.launch(first, 1, holder, out)
