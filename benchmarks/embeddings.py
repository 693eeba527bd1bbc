"""Quantizes a sentence encoder in each mode, and prints its cosine to the float model and its share of the float time.

It downloads MiniLM from Hugging Face, and needs the packages `huggingface-hub` and `tokenizers<1`. The sentences are
those of Python's own help.
"""

import re
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import armnb

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
CALIBRATING, TESTED = 8, 64  # sentences


def sentences() -> list[dict[str, np.ndarray]]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()
    text = " ".join(" ".join(topics[name] for name in ("objects", "execmodel", "exceptions")).split())
    chosen = [sentence for sentence in re.split(r"(?<=\.) ", text) if 40 < len(sentence) < 250][: CALIBRATING + TESTED]
    ids = [np.array([tokenizer.encode(sentence).ids]) for sentence in chosen]
    return [{"input_ids": x, "attention_mask": np.ones_like(x), "token_type_ids": np.zeros_like(x)} for x in ids]


def embeddings(model: armnb.Model, texts: list[dict[str, np.ndarray]]) -> np.ndarray:
    means = np.array([model(text)[0].mean(axis=0) for text in texts])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def main() -> None:
    net, texts = armnb.load(hf_hub_download(REPOSITORY, "onnx/model.onnx")), sentences()
    exact = armnb.compile(net, threads=1)
    expected = embeddings(exact, texts[CALIBRATING:])
    print("| Mode | Mean cosine to float | Time, over float |\n|---|--:|--:|")
    for mode in "dynamic", "int4", "static":
        model = armnb.compile(armnb.quantize(net, texts[:CALIBRATING], mode=mode), threads=1)
        cosine = (embeddings(model, texts[CALIBRATING:]) * expected).sum(axis=1).mean()
        print(f"| {mode} | {cosine:.3f} | {armnb.compare(exact, model, texts[0]).ratio:.2f} |")


if __name__ == "__main__":
    main()
