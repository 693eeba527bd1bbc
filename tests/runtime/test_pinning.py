"""`cores=`, seen from the threads' own affinities."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest

import armnb
from armnb import layers
from support import single

CORES = sorted(os.sched_getaffinity(0))
X = np.ones(4_000_000, np.float32)
NET = single(layers.ElementwiseUnary("Sin"), X)[0]


def pinned_threads():
    masks = {int(task.name): os.sched_getaffinity(int(task.name)) for task in Path("/proc/self/task").iterdir()}
    return {thread: min(mask) for thread, mask in masks.items() if len(mask) == 1}


def test_each_thread_has_its_core_during_a_run_and_the_caller_is_free_afterwards():
    first, second = CORES[-1], CORES[0]
    model, seen, done = armnb.compile(NET, cores=[first, second]), {}, threading.Event()
    assert model.threads == 2

    def watch():
        while not done.wait(0.001):
            seen.update(pinned_threads())

    (watcher := threading.Thread(target=watch)).start()
    for _ in range(200):
        np.testing.assert_allclose(model(X)[-1], np.sin(1), 1e-6)
        if len(seen) == 2:
            break
    done.set()
    watcher.join()
    assert (seen.pop(threading.get_native_id()), list(seen.values())) == (first, [second])
    assert sorted(os.sched_getaffinity(0)) == CORES

    free = armnb.compile(NET, threads=2)
    assert any(free(X).size and not pinned_threads() for _ in range(200))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cores": []}, "list of different cores"),
        ({"cores": [CORES[0]] * 2}, "list of different cores"),
        ({"cores": [5000]}, "out of"),
        ({"cores": "big"}, "out of"),
        ({"cores": CORES[:1], "threads": 2}, "does not fit 1 cores"),
    ],
)
def test_wrong_cores(options, message):
    with pytest.raises(armnb.Error, match=message):
        armnb.compile(NET, **options)
