"""This module checks the exercise in which a student writes the loop that generates a language model's tokens."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from armnb.course.verdicts import check
from armnb.graph import Array, Network
from armnb.runtime import Model

PROMPT = [72, 101, 108, 108, 111]
COUNT = 4


def empty_cache(net: Network) -> dict[str, Array]:
    """Return an example language model's cache before the first token: an empty array for each of its cache inputs."""
    cached = [tensor for tensor in net.inputs if "past" in tensor.size_names]
    return {
        tensor.name: np.zeros([size if isinstance(size, int) else 0 for size in tensor.shape], np.float32)
        for tensor in cached
    }


class _WatchedModel:
    """A watched model runs like the model that it wraps, and keeps the inputs of each call."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.calls: list[dict[str, Array]] = []

    def run(self, inputs: Mapping[str, Any]) -> Mapping[str, Array]:
        self.calls.append({name: np.array(values) for name, values in inputs.items()})
        return self._model.run(inputs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


@check
def check_generate(model: Model, generate: Callable[[Any, list[int], int], Sequence[int]]) -> str | None:
    """Check that `generate(model, prompt, count)` returns the likeliest tokens, and reads each token only once."""
    watched = _WatchedModel(model)
    answer = generate(watched, list(PROMPT), COUNT)
    if answer is None or len(answer) != COUNT:
        return f"return a list of the `count` new tokens, without the prompt. For {COUNT} you gave {answer}."
    for past, call in enumerate(watched.calls[1:], len(PROMPT)):
        if call["tokens"].size != 1:
            return "after the prompt, give the model only the newest token. The cache stands for the earlier ones."
        if call["keys_0"].shape[2] != past:
            return "the cache does not grow. Pass each output new_keys_0 as the next input keys_0, and so on."
        if call["positions"].item() != past:
            return f"the token at position {past} was given the position {call['positions'].item()}."
    text = list(PROMPT)
    for token in answer:
        inputs = {"tokens": np.array([text], np.int32), "positions": np.arange(len(text), dtype=np.int32)[None]}
        scores = model.run(inputs | empty_cache(model.network))["scores"][0]
        if scores[token] < scores.max() - 1e-3:
            return f"new token number {len(text) - len(PROMPT) + 1} is not the one with the highest score."
        text.append(token)
    return None
