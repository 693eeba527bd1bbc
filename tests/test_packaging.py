"""An installed armnb works away from its checkout."""

import os
import subprocess
import sys

from support import ROOT
from support.tflite_files import small_model


def test_a_wheel_built_from_the_source_archive_profiles_a_model(tmp_path):
    def run(*command, **options):
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout

    run(sys.executable, "-c", f"from scikit_build_core import build; build.build_sdist({str(tmp_path)!r})", cwd=ROOT)
    site = tmp_path / "site"
    quickly = "--config-settings=cmake.define.ARMNB_OPTIMIZATION=-Og"  # this test is about the wheel's files, not speed
    run(sys.executable, "-m", "pip", "install", "--no-deps", quickly, "--target", site, *tmp_path.glob("*.tar.gz"))

    # -S leaves out the hook of the editable install, so only the new copy can be found.
    path = os.pathsep.join([str(site), *(entry for entry in sys.path if entry.endswith("site-packages"))])
    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": path}}
    assert "conv_2d_0" in run(sys.executable, "-S", site / "bin/armnb", "profile", small_model().save(tmp_path), **away)
    example = "import armnb; armnb.examples.digits(); print(armnb._native.__file__)"
    assert run(sys.executable, "-S", "-c", example, **away).startswith(str(site))
    lab = "import armnb.lab, armnb.widgets; print(armnb.lab.prepare('work').name)"
    assert run(sys.executable, "-S", "-c", lab, **away) == "01-run-a-model.ipynb\n"
    assert (site / "share/jupyter/lab/settings/overrides.d/armnb.json").exists()
