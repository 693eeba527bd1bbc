"""A write takes the place of the old file wholly, or not at all."""

import signal
import subprocess
import sys

import pytest

import armnb
from armnb.files import replacing
from support import conv_abs


def test_a_save_that_is_killed_midway_leaves_the_old_file_whole(tmp_path):
    conv_abs()[0].save(path := tmp_path / "net.armnb")
    old = path.read_bytes()
    # The system ends the process, without any clean-up, when the new file reaches 5,000 bytes.
    script = """
import armnb, resource, signal, sys
net = armnb.examples.digits()
import armnb.formats.saved
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
net.save(sys.argv[1])
"""
    assert subprocess.run([sys.executable, "-P", "-c", script, path]).returncode == -signal.SIGXFSZ
    assert [file.stat().st_size for file in tmp_path.glob(".armnb-*.tmp")] == [5000]
    assert path.read_bytes() == old


@pytest.mark.parametrize(
    ("fault", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space"), armnb.FileError)]
)
def test_a_write_that_fails_leaves_nothing_new(tmp_path, fault, raised):
    def write():
        with replacing(path) as file:
            file.write(b"new")
            raise fault

    (path := tmp_path / "file").write_bytes(b"old")
    with pytest.raises(raised):
        write()
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_link_and_the_permissions_stay(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    path.chmod(0o640)
    (link := tmp_path / "link").symlink_to(path)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (True, b"new", 0o640)


@pytest.mark.parametrize(
    ("name", "message"),
    [("no/such/folder", "No such file"), (".", "it is a folder"), ("n" * 300, "too long"), ("a\0b", "the path of a")],
)
def test_a_bad_path_is_an_error(tmp_path, name, message):
    with pytest.raises(armnb.FileError, match=message):
        conv_abs()[0].save(f"{tmp_path}/{name}")
