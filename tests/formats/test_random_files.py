"""Random graphs against ONNX Runtime and LiteRT. `make fuzz` sets ARMNB_RANDOM_FILES, to run many more."""

import os

import pytest

FILES = int(os.environ.get("ARMNB_RANDOM_FILES", 200))
IN_ONE_TEST = 50


@pytest.mark.parametrize("first", range(0, FILES, IN_ONE_TEST))
@pytest.mark.parametrize("suffix", ["onnx", "tflite"])
def test_random_graphs_agree_with_the_peer(suffix, first, tmp_path):
    from support.random_onnx import RandomOnnx
    from support.random_tflite import RandomTFLite

    kind, compared, faults = {"onnx": RandomOnnx, "tflite": RandomTFLite}[suffix], 0, {}
    for seed in range(first, first + IN_ONE_TEST):
        count, faults[seed] = kind(seed, tmp_path).compare()
        compared += count
    assert {seed: found[0] for seed, found in faults.items() if found} == {}
    assert compared >= 2 * IN_ONE_TEST
