import itertools

import numpy as np
import pytest

import armnb
from armnb import layers


def random_graph(seed):
    """A tangle of layers, views and fallbacks, with each tensor's value from plain numpy."""
    rng, net = np.random.default_rng(seed), armnb.Network()
    x = rng.integers(-9, 9, 48).astype(np.float32)
    tensors = [(net.input("x", x.shape), x)]
    for _ in range(30):
        (a, first), (b, second) = (tensors[i] for i in rng.integers(max(0, len(tensors) - 6), len(tensors), 2))
        choices = [
            (layers.ElementwiseUnary("Neg"), [a], -first),
            (layers.ElementwiseUnary("Ceil"), [a], first),
            (layers.Reshape(-1), [a], first),
            (layers.StridedSlice([0], [None], [2]), [a], first[::2]),
            (layers.Concat(), [a, b], np.concatenate([first, second])),
        ]
        layer, operands, value = choices[rng.integers(len(choices))]
        tensors.append((net.add(layer, *operands), value))
    for index in {len(tensors) - 1, *rng.integers(0, len(tensors), 3)}:
        net.output(tensors[index][0])
    return net, x, {tensor.name: value for tensor, value in tensors}


def blocks_of(model):
    (plan,) = model.plan().region_plans
    return plan.template.layout.blocks(plan.numbers).values()


@pytest.mark.parametrize("optimize", [True, False])
def test_living_tensors_never_share_memory(optimize):
    for seed in range(40):
        net, x, expected = random_graph(seed)
        model = armnb.compile(net, optimize=optimize)
        for name, value in [*model.run(x).items(), *model.inspect(x).items()]:
            np.testing.assert_array_equal(value, expected[name], f"seed {seed}: {name}")
        for a, b in itertools.combinations(blocks_of(model), 2):
            assert a.last < b.first or b.last < a.first or a.end <= b.offset or b.end <= a.offset


def test_a_chain_needs_room_for_two_tensors():
    net = armnb.Network()
    x = net.input("x", (1024,))
    for _ in range(50):
        x = net.add(layers.ElementwiseUnary("Neg"), x)
    net.output(x)
    assert armnb.compile(net).arena_bytes == 2 * 4096


def test_tensors_that_follow_each_other_in_memory_have_the_same_middle():
    net = armnb.Network()
    x = net.input("x", (4096,))
    for _ in range(5):
        x = net.add(layers.StridedSlice([0], [None], [2]), x)
    net.output(x)
    blocks = blocks_of(armnb.compile(net))
    assert [block.size for block in blocks] == [8192, 4096, 2048, 1024]
    assert [block.offset + block.size // 2 for block in blocks] == [4096, 8192 + 2048] * 2
