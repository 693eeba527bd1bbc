"""Seeded random graphs, rich in what the passes look for."""

import armnb
from armnb import layers
from support.draw import Draw


def grow(draw, tensors):
    def pick():
        return tensors[-min(len(tensors), draw.choice([1, 1, 1, 2, 3, 5]))]

    def constant(*shape):
        return draw.net.constant(draw.rng.uniform(0.5, 1.2, shape))

    add, x = draw.net.add, pick()
    axis = draw.integer(-x.rank, x.rank - 1)
    match draw.integer(0, 15):
        case 0 | 1 | 2:
            image = add(layers.Transpose((0, 2, 3, 1)), x)
            weights = draw.net.constant(draw.rng.normal(size=(draw.choice([x.shape[1], 4]), 2, 1, x.shape[1])) / 3)
            return add(layers.Transpose((0, 3, 1, 2)), add(layers.Convolution2d(padding="same"), image, weights))
        case 3:
            return add(layers.Transpose(draw.rng.permutation(x.rank)), x)
        case 4 | 5:
            other = pick() if draw.chance() else constant(*draw.broadcasting(x.shape))
            return add(
                layers.ElementwiseBinary(draw.choice(["Add", "Sub", "Mul"])), *[x, other][:: draw.choice([1, -1])]
            )
        case 6:
            return add(layers.Activation(draw.choice(["ReLu", "Sigmoid"])), x)
        case 7:
            return add(layers.BatchNormalization(axis=draw.choice([1, axis])), x, *[constant(x.shape[1])] * 4)
        case 8:
            return add(layers.Concat(axis), x, pick())
        case 9:
            return add(layers.Splitter((1, -1), axis), x)[x.shape[axis] > 1 and draw.chance()]
        case 10:
            return add(layers.Pad([draw.pair(0, int(i > 1)) for i in range(x.rank)], draw.choice([0, 0, 1])), x)
        case 11:
            return add(
                layers.Reduce(draw.choice(["Mean", "Max"]), {axis, draw.choice([axis, -1])}, draw.chance(0.7)), x
            )
        case 12 | 13:
            sizes = [draw.choice([1, 2, 3, *x.shape]) for _ in range(draw.choice([1, 2, 3, 3, 3, 4]))]
            sizes.insert(draw.integer(0, len(sizes)), -1)
            return add(layers.Reshape(sizes), x)
        case 14:
            return add(layers.BatchMatMul(draw.chance(), draw.chance()), x, pick())
        case 15:
            rows = add(layers.Flatten(), x)
            return add(layers.FullyConnected(), rows, draw.net.constant(draw.rng.normal(size=(rows.shape[1], 6)) / 9))


def random_graph(seed):
    draw = Draw(seed, "float32")
    tensors = [draw.given(draw.values((2, draw.choice([2, 4]), 4, draw.choice([3, 4]))) / 4)]
    while len(tensors) < 14:
        try:
            tensors += [y for y in [grow(draw, tensors)] if y.rank > 1 and y.size < 5000]
        except (armnb.GraphError, IndexError):
            continue
    for number, tensor in enumerate([tensors[-1], *(tensor for tensor in tensors if draw.chance(0.1))]):
        draw.net.output(tensor, f"y{number}")
    return draw
