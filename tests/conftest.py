import hashlib
import os
import pickle
from pathlib import Path

import pytest

import armnb
from support import NEEDS_SHARED, SHARED

collect_ignore_glob = ["promises/*/*.ipynb"]  # its outputs are an old release's; test_saved_notebook.py opens it


def pytest_addoption(parser):
    parser.addoption("--record", type=Path, help="folder in which to save the expected values of portable tests")
    parser.addoption("--replay", type=Path, help="folder from which to read them, instead of computing them")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter.stats.get("skipped", [])
    if not SHARED.exists():  # a clone does not have the real models
        skipped = [report for report in skipped if NEEDS_SHARED not in str(report.longrepr)]
    if os.environ.get("CI") and skipped:
        reporter.write_line("\nCI installs what the tests need, so a skip is a failure.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def on_host(pytestconfig):
    """`on_host(function, *arguments)` is that call's result, computed once, and under qemu, by the host."""
    record, replay = pytestconfig.getoption("record"), pytestconfig.getoption("replay")
    results = {}

    def call(function, *arguments):
        key = hashlib.sha1(repr((function.__name__, arguments)).encode()).hexdigest()
        if key not in results:
            results[key] = pickle.loads((replay / key).read_bytes()) if replay else function(*arguments)
            if record:
                record.mkdir(parents=True, exist_ok=True)
                (record / key).write_bytes(pickle.dumps(results[key]))
        return results[key]

    return call


@pytest.fixture(params=armnb.cpu().available)
def isa(request, monkeypatch):
    monkeypatch.setenv("ARMNB_ISA", request.param)
    return request.param


@pytest.fixture(params=["CpuAcc", "CpuRef"])
def backend(request):
    return request.param


@pytest.fixture
def strict_execution(monkeypatch):
    """Small layers use every thread, and all memory that a kernel writes is guarded."""
    from armnb.runtime import arena, execution, handover, recycling
    from support import guarded

    monkeypatch.setattr(handover, "measured", lambda: {"per_thread": 1e-6, "per_moved_byte": 0, "private_cache": 0})
    monkeypatch.setattr(arena, "aligned_empty", guarded.guarded_empty)
    monkeypatch.setattr(recycling, "LEAST_BYTES", 2**62)
    monkeypatch.setattr(execution, "new_array", guarded.guarded_empty)


@pytest.fixture
def f(tmp_path):
    from support.onnx_files import OnnxFile

    return OnnxFile(tmp_path)
