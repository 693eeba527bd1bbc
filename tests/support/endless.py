import numpy as np

import armnb
from armnb.layers import Convolution2d


def endless_network(layers=2000):
    """Averages the channels again and again: for seconds on a large image, and at once on a small one."""
    net = armnb.Network()
    x, weights = net.input("x", (1, None, None, 64)), net.constant(np.full((64, 1, 1, 64), 1 / 64))
    for _ in range(layers):
        x = net.add(Convolution2d(), x, weights)
    net.output(x)
    return net
