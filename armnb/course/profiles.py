"""This module checks the exercises on profiles, the timeline model and the roofline."""

from collections.abc import Callable, Iterable
from numbers import Real

from armnb.course.verdicts import NO_ANSWER, check, hint_for, is_same
from armnb.profiling import Profile

TWO_DECIMALS = 0.0051


@check
def check_share(profile: Profile, share: float | None) -> str | None:
    """Check the convolutions' share of the time of all executions. The answer may be rounded to two decimals."""
    if share is None:
        return NO_ANSWER
    if not isinstance(share, Real):
        return f"the answer is one number from 0 to 1, not a {type(share).__name__}."
    executions = profile.executions
    convolutions, total = executions[executions.type == "Convolution2d"], executions.duration_us.sum()
    right = convolutions.duration_us.sum() / total
    if abs(share - right) <= TWO_DECIMALS:
        return None
    if not 0 <= share <= 1:
        return "the answer is a number from 0 to 1, not a percentage or a time."
    of_medians = profile.workloads.query("type == 'Convolution2d'").share.sum()
    of_inferences = convolutions.duration_us.sum() / profile.inferences.duration_us.sum()
    mistakes = {
        "that counts the executions. Add up their duration_us.": len(convolutions) / len(executions),
        "that is one convolution. Add up both.": convolutions.groupby("workload").duration_us.sum().max() / total,
        "that is the share of the medians. Add up all executions.": of_medians,
        "divide by the time of the executions, not of the inferences.": of_inferences,
    }
    otherwise = "add up duration_us where the type is Convolution2d, and divide by the sum of all."
    return hint_for(share, mistakes, otherwise, TWO_DECIMALS / 2)


@check
def check_duration_of(profile: Profile, duration_of: Callable[[int], float]) -> str | None:
    """Check a function that takes an entity's GUID, and returns the time between the entity's two events."""
    lives = profile.timeline.events.pivot(index="entity", columns="event", values="time_us")
    for guid, start, end in lives[["start_of_life", "end_of_life"]][::-1].itertuples():
        answer = duration_of(guid)
        if answer is None:
            return "your function returns None. Make it return the duration."
        if not is_same(answer, end - start, 1e-6):
            mistakes = {
                "that is the time of the end. Subtract the time of the start.": end,
                "that is the time of the start. Subtract it from the time of the end.": start,
                "the sign is wrong. Subtract the start from the end.": start - end,
            }
            return hint_for(answer, mistakes, "return one number: end_of_life minus start_of_life.", 1e-6)
    return None


@check
def check_layers_of(profile: Profile, layers_of: Callable[[int], Iterable[str]]) -> str | None:
    """Check a function that takes an execution's GUID, and returns the names of the layers that it ran."""
    for execution in profile.timeline.entities.query("type == 'workload_execution'").itertuples():
        answer, right = layers_of(execution.guid), execution.name.split("+")
        if answer is None or isinstance(answer, str):
            return f"return a list of names, not {answer!r}."
        found = list(answer)
        if not all(isinstance(name, str) for name in found):
            return "those are GUIDs. Look each one up in `names`."
        if sorted(found) == sorted(right):
            continue
        if found == [execution.name]:
            return f"{execution.name} is the workload. Its layers are the heads of its `child` relationships."
        if not found:
            return "you return no layer. A layer is the head of a `child` relationship whose tail is the workload."
        if set(found) < set(right):
            return f"you return only {found} for {execution.name}. A fused workload has several layers. Return all."
        return f"for an execution of {execution.name} you return {found}, but the layers are {right}."
    return None


@check
def check_batch(size: int, intensity: float, batch: int) -> str | None:
    """Check the smallest batch at which a square float32 dense layer without a bias reaches an intensity."""

    def reached(rows: int) -> float:
        return 2 * rows * size**2 / (4 * (size**2 + 2 * rows * size))

    if batch is None:
        return NO_ANSWER
    if batch != int(batch) or batch < 1:
        return "a batch is a whole number of rows, and at least 1. Round up."
    if reached(batch) < intensity:
        forgotten = " You have counted the weights, but not the input and the output." * (batch == 2 * intensity)
        return f"a batch of {batch} does only {reached(batch):.1f} operations for each byte.{forgotten}"
    return "that is enough, but so is a smaller batch." if reached(batch - 1) >= intensity else None
