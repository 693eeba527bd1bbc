"""This module has the rules that find what matters in a profile. Each finding is a sentence or two with a figure."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from armnb.display.text import counted, duration, shorten
from armnb.profiling.finding import Finding
from armnb.profiling.language import prompt_and_tokens, token_against_memory
from armnb.profiling.spans import thread_spans
from armnb.profiling.trace import display_names, fell_back, is_enqueued, is_translated, own_durations
from armnb.runtime.recent import CAPACITY

if TYPE_CHECKING:
    from armnb.profiling.profile import Profile


NAMED = 3
NAME_WIDTH = 80
NOTABLE = 0.05  # the smallest share of the time that is worth a finding
NOISY = 0.1
IDLE = 0.2
LEAST_RUNS = 5
FLUSHING = "Convolution|FullyConnected|MatMul|Attention|Lstm|Gru"  # the layer types that treat subnormals as 0
SLOWED = 2  # the smallest slowdown from subnormal numbers that counts as a real cost
LIMITS = {
    "compute": "limit for arithmetic",
    "memory": "limit for memory",
    "neither": "limits for arithmetic and memory, so overhead or a slow kernel holds it back",
}
CONVERSIONS = ["Quantize", "Dequantize", "Cast", "ConvertFp16ToFp32", "ConvertFp32ToFp16"]


def findings(profile: "Profile") -> pd.DataFrame:
    workloads = profile.workloads.sort_values("median_us", ascending=False, kind="stable")
    rules = [_noise, _planning, prompt_and_tokens, token_against_memory, _omissions, _translation, _enqueueing]
    if profile.is_busy:  # on a busy machine, an interrupted layer would look slow and an interrupted thread idle
        rules += [_least_disturbed, _subnormals, _fallbacks, _fusion]
    else:
        rules += [
            _dominant,
            _subnormals,
            _fallbacks,
            _memory_bound,
            _conversions,
            _idle_threads,
            _overhead,
            _fusion,
        ]
    found = [finding for rule in rules for finding in rule(profile, workloads)]
    return pd.DataFrame(found, columns=Finding._fields)


def _named(rows: pd.DataFrame) -> str:
    shares = rows.share.groupby(display_names(rows), sort=False).sum()
    more = f" and {len(shares) - NAMED} more" if len(shares) > NAMED else ""
    return ", ".join(f"{shorten(name, NAME_WIDTH)} ({share:.0%})" for name, share in shares.head(NAMED).items()) + more


def _names(rows: pd.DataFrame) -> tuple[str, ...]:
    """Return the names that `_named` lists in its text."""
    return tuple(display_names(rows).unique()[:NAMED])


def _noise(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    durations, conditions = profile.inferences.duration_us, profile.conditions
    spread = (durations.quantile(0.75) - durations.quantile(0.25)) / (durations.median() or 1)
    if conditions and conditions.is_busy:
        yield Finding(
            "busy", conditions.waiting_s / conditions.wall_s, f"The machine was busy, so measure again: {conditions}."
        )
    elif len(durations) < LEAST_RUNS:
        yield Finding(
            "noisy", len(durations), f"With only {counted(len(durations), 'inference')}, the figures are rough."
        )
    elif (kinds := profile.runs.sizes.nunique()) > 1:
        text = f"The inferences had {kinds:,} different sizes, and each figure is a median over all of them."
        yield Finding("sizes", kinds, f"{text} Use profile.select() to look at one size.")
    elif spread > NOISY:
        text = (
            f"The measurement is noisy: the middle half of the inference times differ by {spread:.0%} of their median."
        )
        yield Finding("noisy", spread, text)


def _planning(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    inferences = profile.inferences
    if (share := inferences.plan_us.sum() / (inferences.duration_us.sum() or 1)) >= NOTABLE:
        planned = inferences.plan_us[inferences.plan_us > 0]
        text = (
            f"Planning for new sizes takes {share:.0%} of the time: {duration(planned.mean())} on average, in "
            f"{counted(len(planned), 'inference')}. A model keeps its latest {CAPACITY} plans, so you can avoid this "
            "by padding the inputs to a few fixed sizes."
        )
        yield Finding("planning", share, text)


def _translation(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    if len(rows := workloads[is_translated(workloads)]):
        text = f"NEON was translated for this CPU in {_named(rows)}. Those times say nothing about an Arm CPU."
        yield Finding("translated", rows.share.sum(), text, _names(rows))


def _omissions(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    for text in profile.trace.omissions:
        yield Finding("omitted", math.nan, text)


def _enqueueing(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    if len(rows := workloads[is_enqueued(profile.trace)[workloads.index]]):
        text = (
            f"{counted(len(rows), 'workload')} ran on a GPU. Such a workload's time covers only enqueueing the work, "
            "and the wait for the GPU is counted in a later workload. Any times that the GPU itself measured are in "
            "profile.kernels."
        )
        yield Finding("enqueued", rows.share.sum(), text)


def _subnormals(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    rows, slowdown = workloads[workloads.subnormals.fillna(0) > 0], profile.trace.subnormal_slowdown
    if slowdown is None or rows.share.sum() < NOTABLE:
        return
    cost = f"This CPU multiplies them {slowdown:.0f} times slower than other numbers"
    if slowdown < SLOWED:
        cost = "They cost this CPU little, but many other CPUs compute with them dozens of times slower"
    text = f"Subnormal floats (below 1.2e-38 in float32) are in the weights or the data of {_named(rows)}"
    if (rows.backend == "CpuAcc").all() and rows.type.str.contains(FLUSHING).all():
        cost = "CpuAcc's matrix products treat them as 0, but they can make another runtime dozens of times slower"
    yield Finding("subnormal", rows.share.sum(), f"{text}. {cost}. Set them to 0.", _names(rows))


def _least_disturbed(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    """Yield a finding that names the slowest layers, judged by each layer's fastest run.

    On a busy machine, a layer's fastest run is the one most likely to have had a core to itself.
    """
    layers = profile.summary().sort_values("min_us", ascending=False, kind="stable")
    layers = layers.assign(share=layers.min_us / (layers.min_us.sum() or 1))
    if len(profile.inferences) >= LEAST_RUNS:
        text = "Judging by each layer's fastest run, which was disturbed least, the slowest layers are"
        yield Finding("dominant", layers.share.iloc[0], f"{text} {_named(layers.head(NAMED))}.", _names(layers))


def _dominant(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    layers = profile.summary()
    top, name = layers.iloc[0], shorten(display_names(layers).iloc[0], NAME_WIDTH)
    text = f"{name} is the slowest layer, with {top.share:.0%} of the time ({duration(top.median_us)})"
    if pd.notna(top.of_limit):
        text += f". It runs at {top.of_limit:.0%} of this CPU's {LIMITS[top.bound]}"
    if len(layers) > NAMED:
        text += f". The next slowest are {_named(layers.iloc[1:NAMED])}"
    yield Finding("dominant", top.share, text + ".", _names(layers.head(NAMED if len(layers) > NAMED else 1)))
    kind = profile.summary("type").iloc[0]
    if kind.workloads > 1 and pd.notna(kind.type):
        yield Finding(
            "type",
            kind.share,
            f"The {kind.workloads} {shorten(kind.type)} workloads take {kind.share:.0%} of the time.",
        )


def _cost(rows: pd.DataFrame) -> str:
    return f"{rows.share.sum():.0%} of the time ({duration(rows.median_us.sum())})"


def _fallbacks(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    if len(rows := workloads[fell_back(workloads)]):
        text = f"{counted(len(rows), 'workload')} fell back to {rows.backend.iloc[0]}, taking {_cost(rows)}"
        yield Finding(
            "fallback", rows.share.sum(), f"{text}: {_named(rows)}. {shorten(rows.reason.iloc[0], 160)}.", _names(rows)
        )


def _memory_bound(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    rows = workloads[workloads.bound == "memory"]
    if rows.share.sum() >= NOTABLE:
        text = f"The speed of memory, not of arithmetic, limits {counted(len(rows), 'workload')}, taking {_cost(rows)}"
        yield Finding("memory", rows.share.sum(), f"{text}: {_named(rows)}.", _names(rows))


def _conversions(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    rows = workloads[workloads.type.isin(CONVERSIONS)]
    if rows.share.sum() >= NOTABLE:
        yield Finding(
            "conversion",
            rows.share.sum(),
            f"Converting between types takes {_cost(rows)}: {_named(rows)}.",
            _names(rows),
        )


def _idle_threads(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    if (count := profile.thread_count or 1) == 1 or profile.runtime != "armnb":  # only armnb records its threads
        return
    executions = profile.timed.assign(duration=own_durations(profile.trace.workloads, profile.timed))
    # loop iterations that were added up have no record of their threads
    executions = executions[executions.repeats.fillna(1) == 1]
    working = thread_spans(profile.trace, executions).duration.sum()
    if (idle := 1 - working / (count * executions.duration.sum() or 1)) >= IDLE and len(executions):
        alone = workloads.share[workloads.threads == 1].sum()
        why = (
            f" Workloads that run on one thread, because they are small or written in Python, take {alone:.0%} of the "
            "time."
        )
        text = f"The {count} threads are idle for {idle:.0%} of their time."
        yield Finding("idle", idle, text + why if alone >= NOTABLE else text)


def _overhead(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    accounted = workloads.total_us.sum() + profile.inferences.plan_us.sum()
    if (outside := 1 - accounted / (profile.inferences.duration_us.sum() or 1)) >= IDLE:
        yield Finding(
            "overhead",
            outside,
            f"{outside:.0%} of an inference is spent outside its workloads, on the overhead of calling them.",
        )


def _fusion(profile: "Profile", workloads: pd.DataFrame) -> Iterator[Finding]:
    rows = workloads[workloads.fused.map(bool)].drop_duplicates("workload")
    if len(rows) and profile.runtime == "armnb":
        count = int(rows.fused.map(len).sum())
        example = shorten(rows.workload.iloc[0], NAME_WIDTH)
        yield Finding(
            "fusion",
            count,
            f"Fusion has merged {counted(count, 'layer')} into the workloads of other layers, as in {example}.",
            (rows.workload.iloc[0],),
        )
