"""Measures a language model on one core: a token against the memory limit, the peak memory, and llama.cpp's speed.

    python benchmarks/decoding.py MODEL.onnx --llama-bench PROGRAM --weights REPOSITORY

MODEL is a decoder with 4-bit weights. For llama.cpp, the same Llama-like model is fetched from its REPOSITORY on
Hugging Face, and written as Q4_0 with the package `gguf`. That file has no tokenizer, and serves only for timing.
"""

import argparse
import json
import re
import statistics
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import in_fresh_process
from sizes import PROMPT, TOKENS, calls

import armnb

ROUNDS = 5
PEAK_MEMORY = """
import sys, numpy
sys.path.append(sys.path[-1] + "/support")  # as a part of its package, it would import armnb
import peer
inputs = dict(numpy.load(sys.argv[1].removesuffix(".onnx") + ".npz"))
if sys.argv[2] == "armnb":
    import armnb
    armnb.compile(armnb.load(sys.argv[1]), threads=1).run(inputs)
else:
    peer.onnxruntime(sys.argv[1])[1](inputs)
print(peer.resident_bytes(peak=True))
"""
GGUF_NAMES = {
    r"model\.layers": "blk",
    r"model\.embed_tokens": "token_embd",
    r"model\.norm": "output_norm",
    r"lm_head": "output",
    r"post_attention_layernorm": "ffn_norm",
    r"input_layernorm": "attn_norm",
    r"self_attn\.o_proj": "attn_output",
    r"self_attn\.(\w)_proj": r"attn_\1",
    r"mlp\.(\w+)_proj": r"ffn_\1",
}


def write_gguf(repository: str, path: Path) -> None:
    import gguf
    import ml_dtypes  # noqa: F401 (this teaches numpy the type bfloat16, in which the weights are stored)
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    for name, stored in load_file(hf_hub_download(repository, "model.safetensors")).items():
        for pattern, replacement in GGUF_NAMES.items():
            name = re.sub(pattern, replacement, name)
        kind = gguf.GGMLQuantizationType.Q4_0 if stored.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(name, gguf.quantize(stored.astype(np.float32), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_seconds(program: str, path: Path) -> tuple[float, float]:
    """Return llama.cpp's time for the prompt, and for one token after it."""

    def seconds(*sizes: object) -> float:
        command = [program, "-m", path, "-t", "1", "-r", "2", "-o", "json", *map(str, sizes)]
        (result,) = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        return min(result["samples_ns"]) / 1e9

    return seconds("-p", PROMPT, "-n", 0), seconds("-p", 0, "-n", TOKENS, "-d", PROMPT) / TOKENS


def armnb_seconds(model: armnb.Model) -> tuple[float, float]:
    """Return armnb's time for the prompt, and for one token after it. Like llama.cpp's, each is the better of two."""
    passes = [[seconds for _, (seconds,), _ in calls(model.run, model.source)] for _ in range(2)]
    return min(each[0] for each in passes), min(statistics.fmean(each[1:]) for each in passes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="with inputs beside it, in a .npz of its name")
    parser.add_argument("--llama-bench", metavar="PROGRAM", help="conda-forge's llama.cpp has it")
    parser.add_argument("--weights", metavar="REPOSITORY", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()

    model = armnb.compile(armnb.load(arguments.model), threads=1)
    with model.record(warmup=2) as recording:
        list(calls(model.run, model.source))
    print(*recording.profile.findings.query("kind == 'decoding'").text)
    ours, theirs = (in_fresh_process(PEAK_MEMORY, arguments.model, engine)[0] / 1e6 for engine in ("armnb", "peer"))
    print(f"Peak memory: {ours:.0f} MB, against ONNX Runtime's {theirs:.0f} MB.")
    if arguments.llama_bench:
        with TemporaryDirectory() as folder:
            write_gguf(arguments.weights, path := Path(folder, "model.gguf"))
            turns = np.array(
                [(armnb_seconds(model), llama_seconds(arguments.llama_bench, path)) for _ in range(ROUNDS)]
            )
        for column, call in enumerate(["prompt", "token"]):
            ours, theirs = turns[:, :, column].T
            print(f"A {call} takes {1e3 * np.median(ours):.1f} ms: {np.median(ours / theirs):.2f} of llama.cpp's time.")


if __name__ == "__main__":
    main()
