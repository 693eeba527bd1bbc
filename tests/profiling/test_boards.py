"""A sweep on the commands that the manual gives for a board: a real Dask scheduler, and workers of their own."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager

from distributed import Client

import armnb
from support.tflite_files import small_model


@contextmanager
def dask(folder, *arguments):
    command = [sys.executable, "-m", "dask", *map(str, arguments), "--host", "127.0.0.1", "--no-dashboard"]
    with subprocess.Popen([*command, "--dashboard-address", "127.0.0.1:0"], cwd=folder) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_rows_survive_a_worker_that_is_killed_halfway(tmp_path):
    meeting, net = tmp_path / "scheduler.json", armnb.load(small_model().save(tmp_path))
    with ExitStack() as stack:
        stack.enter_context(dask(tmp_path, "scheduler", "--port", 0, "--scheduler-file", meeting))
        options = "--scheduler-file", meeting, "--nthreads", 1, "--no-nanny", "--local-directory", tmp_path
        workers = [stack.enter_context(dask(tmp_path, "worker", *options)) for _ in range(2)]
        client = stack.enter_context(Client(scheduler_file=str(meeting), timeout=60))
        client.wait_for_workers(2, timeout=60)
        finished, killed_at, lock = [], [], threading.Lock()

        class Watched(Executor):
            """It kills one worker as soon as half of the rows are there."""

            inner = client.get_executor(pure=False)

            def submit(self, function, job):
                future = self.inner.submit(function, job)
                future.add_done_callback(self.note)
                return future

            def note(self, future):
                with lock:
                    finished.append(future)
                    if len(finished) == 6:
                        os.kill(workers[0].pid, signal.SIGKILL)
                        killed_at.append(time.time())

        image = armnb.examples.digit_images()[0][:1].repeat(3, axis=3)
        frame = armnb.sweep(
            dict.fromkeys("abcdef", net), 1, executor=Watched(), inputs=image, engines=["armnb", "litert"], runs=500
        )
        assert workers[0].wait() == -signal.SIGKILL
    assert frame.error.isna().all()
    assert frame.engine.tolist() == ["armnb", "litert"] * 6
    is_before = frame.finished.map(lambda moment: moment.timestamp()) < killed_at[0]
    assert 6 <= is_before.sum() < 12
    assert (frame.median_us > 0).all()


def test_the_finished_rows_survive_an_interruption():
    class LosesItsBoard(Executor):
        """The first row finishes. The user stops the wait for the others."""

        count = 0

        def submit(self, function, job):
            future, self.count = Future(), self.count + 1
            if self.count == 1:
                future.set_result(function(job))
            elif self.count == 3:
                threading.Timer(0.2, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT)).start()
            return future

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        frame = armnb.sweep(armnb.examples.digits(), [1, 1, 1], executor=LosesItsBoard(), progress=False)
    finally:
        signal.signal(signal.SIGINT, before)
    assert frame.median_us.notna().tolist() == [True, False, False]
    assert frame.error[1:].str.contains("stopped").all()
