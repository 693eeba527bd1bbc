"""Threads, cancelling, Ctrl-C and fork."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnb
from support import ROOT
from support.endless import endless_network


def run_script(script):
    """In a process of its own, which may be forked, signalled and counted."""
    prelude = (
        f"import os, signal, sys, threading, time; sys.path.append({str(ROOT / 'tests')!r}); import armnb, numpy\n"
    )
    result = subprocess.run([sys.executable, "-P", "-c", prelude + script], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_threads_share_a_model_and_get_the_serial_results(dtype):
    net, (images, _) = armnb.examples.digits(dtype), armnb.examples.digit_images()
    batches = [images[start : start + 1 + start % 11] for start in range(330)]
    serial = list(map(armnb.compile(net, threads=1), batches))
    with ThreadPoolExecutor(6) as pool:
        for result, expected in zip(pool.map(armnb.compile(net, threads=3), batches), serial, strict=True):
            np.testing.assert_array_equal(result, expected)


def assert_cancelled(model, call):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call)
        while not running.done():  # a cancel only reaches calls that have begun
            time.sleep(0.05)
            model.cancel()
    with pytest.raises(armnb.Cancelled, match="cancelled before layer"):
        running.result()


def test_cancel_stops_a_run_and_the_model_still_works(backend):
    model, image = armnb.compile(endless_network(), backend, threads=2), np.ones((1, 512, 512, 64), np.float32)
    model._prepare(image)
    assert_cancelled(model, lambda: model(image))
    np.testing.assert_allclose(model(image[:, :1, :1]), 1)


def test_cancel_stops_a_profile():
    model = armnb.compile(armnb.examples.digits())
    assert_cancelled(model, lambda: model.profile(runs=1, warmup=10**9))


def test_ctrl_c_interrupts_a_native_run():
    script = """
from support.endless import endless_network
model, image = armnb.compile(endless_network()), numpy.ones((1, 512, 512, 64), "float32")
plan = model._prepare(image)[0]
plan._idle.append(arena := armnb.runtime.plan.Arena(plan))
def interrupt():
    while not arena.times.any():
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt).start()
try:
    model(image)
except KeyboardInterrupt:
    print(arena.call.position < plan.step_count - 1, model(image[:, :1, :1]).mean())
"""
    assert run_script(script) == ["True", "1.0"]


def test_a_run_that_pauses_resumes_where_it_was():
    model = armnb.compile(endless_network(layers=60), threads=1)
    profile = model.profile(np.ones((1, 512, 512, 64), np.float32), runs=1, warmup=0)
    assert (profile.executions.duration_us > 0).all()
    assert profile.executions.start_us.is_monotonic_increasing


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_the_pool_is_shared_and_a_forked_child_gets_its_own():
    script = """
count = lambda: len(os.listdir("/proc/self/task"))
net, images = armnb.examples.digits(), armnb.examples.digit_images()[0]
before = count()
for _ in range(20):
    expected = (model := armnb.compile(net, threads=3))(images)
print(count() - before)
threading.Thread(target=model.profile, args=(images, 1, 10**9), daemon=True).start()
for _ in range(10):
    if (child := os.fork()) == 0:
        os._exit(int(not ((model(images) == expected).all() and count() == 3)))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
os._exit(sys.stdout.flush() or 0)
"""
    assert run_script(script) == ["2"] + ["0"] * 10


@pytest.mark.skipif(sys.platform != "linux", reason="reads thread states in /proc")
def test_idle_workers_sleep():
    script = """
others = set(os.listdir("/proc/self/task"))
armnb.compile(armnb.examples.digits(), threads=2)(armnb.examples.digit_images()[0])
(worker,) = set(os.listdir("/proc/self/task")) - others
while open(f"/proc/self/task/{worker}/stat").read().rpartition(")")[2].split()[0] != "S":
    time.sleep(0.01)
print("asleep")
"""
    assert run_script(script) == ["asleep"]
