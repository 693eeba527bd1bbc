"""Threads, cancelling, Ctrl-C and fork."""

import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import armnb
from armnb import layers
from support import run_script
from support.endless import endless_network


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
    model.plan(image)
    assert_cancelled(model, lambda: model(image))
    np.testing.assert_allclose(model(image[:, :1, :1]), 1)


def test_cancel_stops_a_profile():
    model = armnb.compile(armnb.examples.digits())
    assert_cancelled(model, lambda: model.profile(runs=1, warmup=10**9))


def test_ctrl_c_interrupts_a_native_run():
    script = """
from support.endless import endless_network
model, image = armnb.compile(endless_network()), numpy.ones((1, 512, 512, 64), "float32")
(template,) = model.plan(image).program.templates
template.idle_arenas.append(arena := template.new_arena())
def interrupt():
    while not arena.times.any():
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt).start()
try:
    model(image)
except KeyboardInterrupt:
    print(arena.call.position < template.step_count - 1, model(image[:, :1, :1]).mean())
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


def test_eight_threads_of_a_thousand_runs_equal_the_serial_results_bit_for_bit():
    net, (images, _) = armnb.examples.digits(), armnb.examples.digit_images()
    batches = [images[start : start + 1 + start % 3 * 8] for start in range(100)]
    serial, model = [y.tobytes() for y in map(armnb.compile(net, threads=1), batches)], armnb.compile(net, threads=2)

    def matches(thread):
        return sum(model(batches[i % 100]).tobytes() == serial[i % 100] for i in range(13 * thread, 13 * thread + 1000))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(matches, range(8))) == [1000] * 8


def test_models_are_made_and_dropped_while_others_run():
    net, (images, _) = armnb.examples.digits(), armnb.examples.digit_images()
    expected, done = armnb.compile(net, threads=1)(images), threading.Event()

    def keep_running(model):
        while (is_right := np.array_equal(model(images), expected)) and not done.is_set():
            pass
        return is_right

    def make_and_drop(number):
        result = armnb.compile(armnb.examples.digits(), threads=1 + number % 3)(images)
        gc.collect(0)
        return np.array_equal(result, expected)

    with ThreadPoolExecutor(5) as pool:
        running = [pool.submit(keep_running, armnb.compile(net, threads=2)) for _ in range(2)]
        try:
            assert all(pool.map(make_and_drop, range(24)))
        finally:
            done.set()
    assert all(future.result() for future in running)


def test_a_plan_that_leaves_the_cache_finishes_its_run():
    started, dropped = threading.Event(), threading.Event()

    class Waiting(armnb.Backend):
        def declines(self, node):
            return None if node.name == "wait" else "it only waits"

        def compute(self, node, x):
            if len(x) == 1:
                started.set()
                assert dropped.wait(60)
            return x

    net = armnb.Network()
    x = net.add(layers.Floor(), net.input("x", (None, 64)), name="wait")
    net.output(net.add(layers.FullyConnected(), x, net.constant(np.ones((64, 64)))))
    model = armnb.compile(net, [Waiting(), "CpuAcc"])
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(model, np.ones((1, 64)))
        assert started.wait(60)
        for batch in range(2, 20):
            model(np.zeros((batch, 64)))
        del model, net
        gc.collect()
        litter = [np.full(size, np.nan, np.float32) for size in range(64, 8192, 16)]
        dropped.set()
        assert running.result().tolist() == [[64] * 64]
    del litter


def test_a_child_forked_while_another_thread_holds_the_state_can_run():
    script = """
from armnb.layers import ElementwiseBinary
inside, leave = threading.Event(), threading.Event()
class Slow(armnb.Backend):
    def declines(self, node):
        return None if node.name == "add" else "it only adds"
    def compute(self, node, a, b):
        if b == 100:
            inside.set()
            leave.wait()
        return a + b
net = armnb.Network()
total = net.variable([0.0])
net.assign(total, new := net.add(ElementwiseBinary("Add"), total, net.input("x", (1,)), name="add"))
net.output(new)
model = armnb.compile(net, [Slow(), "CpuAcc"])
model([5.0])
(thread := threading.Thread(target=model, args=([100.0],))).start()
inside.wait()
if (child := os.fork()) == 0:
    signal.alarm(20)
    os._exit(int(model([1.0]).item()))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
leave.set()
thread.join()
print(model([1.0]).item())
"""
    assert run_script(script) == ["6", "106.0"]


def test_ctrl_c_at_any_moment_leaves_the_model_working():
    script = """
images = armnb.examples.digit_images()[0]
net = armnb.examples.digits()
expected, model = armnb.compile(net)(images[:40]), armnb.compile(net, threads=2)
model.profile(runs=1).executions  # its imports are done now
signal.signal(signal.SIGALRM, signal.default_int_handler)
right = 0
for turn in range(90):
    try:
        signal.setitimer(signal.ITIMER_REAL, 1e-4 * (1 + turn), 1)  # Python drops one that lands in a finalizer
        while turn % 3:
            [model(images[: 1 + (turn + size) % 40]) for size in range(turn % 3 * 6)]  # with 12, plans keep being made
        model.profile(images[:8], runs=1, warmup=10**9)
    except KeyboardInterrupt:
        signal.setitimer(signal.ITIMER_REAL, 0)
        right += numpy.array_equal(model(images[:40]), expected)
print(right)
"""
    assert run_script(script) == ["90"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the memory and the threads in /proc")
def test_memory_and_threads_stay_flat():
    script = """
from support import conv_abs
def usage():
    pages = int(open("/proc/self/statm").read().split()[1])
    return numpy.array([pages * os.sysconf("SC_PAGE_SIZE"), len(os.listdir("/proc/self/task"))])
def growth(action, times):
    for _ in range(times // 2):
        action()
    before = usage()
    for _ in range(times):
        action()
    print(*usage() - before)
image, net = armnb.examples.digit_images()[0][:1], conv_abs()[0]
armnb.runtime.handover.measured().update(per_thread=1e-6, per_moved_byte=0)  # so that the workers are used
model = armnb.compile(armnb.examples.digits(), threads=2)
growth(lambda: model(image), 100_000)
growth(lambda: armnb.compile(net, threads=2)(numpy.ones((1, 5, 5, 2))), 1000)
"""
    after_runs, threads_after_runs, after_compiles, threads_after_compiles = map(int, run_script(script))
    assert max(after_runs, after_compiles) < 2**19  # under 6 bytes a run
    assert threads_after_runs == threads_after_compiles == 0
