"""This module has the findings about language models: prompt time against decoding time, and the memory limit."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from armnb.display.text import counted, duration
from armnb.profiling.finding import Finding

if TYPE_CHECKING:
    from armnb.profiling.profile import Profile

DENSE = ["FullyConnected", "QuantizedFullyConnected"]


def _dense_layers(profile: "Profile") -> pd.DataFrame:
    """Return the trace's fully connected workloads, or none if the model has no attention layer."""
    workloads = profile.trace.workloads
    return workloads[workloads.type.isin(DENSE) & (workloads.type == "Attention").any()]


def prompt_and_tokens(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    """Yield a finding if some inferences read a prompt of several tokens, and others decoded a single token."""
    inferences, formulas = profile.inferences, " ".join(_dense_layers(profile).shape_formula.dropna())
    for name in reversed(inferences.sizes[0]):
        lengths = inferences.sizes.map(lambda sizes, name=name: sizes[name])
        tokens, prompts = inferences.duration_us[lengths == 1], inferences.duration_us[lengths > 1]
        if name in formulas and len(tokens) and len(prompts):
            for_each = prompts.sum() / lengths[lengths > 1].sum()
            text = (
                f"Reading {counted(len(prompts), 'prompt')} took {duration(prompts.sum())}, or {duration(for_each)} "
                f"for each token. Decoding took {duration(tokens.median())} for each of "
                f"{counted(len(tokens), 'token')}. Use profile.select({name}=1) to see the decoding alone."
            )
            yield Finding("prompt", tokens.median() / for_each, text)
            return


def token_against_memory(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    """Yield a finding if the fully connected layers work on one token, and so use each weight only once."""
    dense, machine = _dense_layers(profile), profile.machine
    shapes = dense.output_shapes.dropna()
    if not (machine and len(shapes) and all(math.prod(each[0][:-1]) == 1 for each in shapes)):
        return
    weights, threads = float(dense.constant_bytes.sum()), profile.thread_count or 1
    rate = float(machine.gb_per_s(weights / threads)) * threads
    least_us, products_us = weights / rate / 1e3, workloads.median_us[dense.index].sum()
    text = (
        f"Each token reads {weights / 1e6:,.1f} MB of weights once. At this CPU's {rate:.0f} GB/s, reading them takes "
        f"at least {duration(least_us)}. That is {least_us / products_us:.0%} of the time of the matrix products, and "
        f"{least_us / profile.latency_us:.0%} of the time of the whole token. Only smaller weights can lower that "
        "limit."
    )
    yield Finding("decoding", least_us / products_us, text)
