"""What a program can see of armnb: its public names, signatures, command-line flags and frame columns.

`scripts/record-release.py` saves this description for a release, and tests/promises compares it with today's.
"""

import argparse
import dataclasses
import inspect
import re
from importlib import import_module

import pandas as pd

import armnb
from armnb import cli

# Users get these from a function, and the docs do not tell them to call the class.
MADE_BY_ARMNB = {"Model", "Profile", "Recording", "Comparison", "QuantizationReport", "Optimization", "TimelineModel"}
PROTOCOLS = {"__call__", "__enter__", "__exit__", "_repr_html_", "_repr_svg_"}


def public_names(api_page):
    """Dotted names: those on the API page, the layers, and the checks that the course's notebooks call."""
    rows = re.findall(r"^\| `(armnb[.\w]*)` \| (.*?) \|", api_page, re.MULTILINE)
    names = {f"{module}.{name}" for module, listed in rows for name in re.findall(r"`(\w+)`", listed)}
    names |= {f"armnb.layers.{name}" for name in armnb.layers.__all__}
    names |= {f"armnb.course.{name}" for name in vars(armnb.course) if name.startswith("check_")}
    members = {f"{name}.{member}" for name in names for member in _members(find(name))}
    return sorted(names | members)


def find(dotted_name):
    """The thing of this name. AttributeError or ImportError if there is none."""
    first, *rest = dotted_name.split(".")
    thing = import_module(first)
    for part in rest:
        if inspect.ismodule(thing) and not hasattr(thing, part):
            import_module(f"{thing.__name__}.{part}")
        thing = getattr(thing, part)
    return thing


def _own_bases(kind):
    return [base for base in kind.__mro__ if base.__module__.startswith("armnb")]


def _members(thing):
    if not inspect.isclass(thing):
        return set()
    if issubclass(thing, armnb.Layer) and thing is not armnb.Layer:
        return set()  # a layer's fields are in its signature, and its methods are those of Layer
    names = {name for base in _own_bases(thing) for name in vars(base)}
    return {name for name in names if not name.startswith("_") or name in PROTOCOLS}


def parameters(thing):
    """A [name, kind, default] for each parameter, or None if users do not call the thing. "" is no default."""
    is_class = inspect.isclass(thing)
    if not callable(thing) or (is_class and (thing.__name__ in MADE_BY_ARMNB or issubclass(thing, Exception))):
        return None
    return [
        [each.name, each.kind.name, "" if each.default is each.empty else re.sub(r" at 0x\w+", "", repr(each.default))]
        for each in inspect.signature(thing).parameters.values()
    ]


def public_bases(thing):
    """The classes by which `except` and `isinstance` may know this one."""
    if not inspect.isclass(thing):
        return []
    return [base.__name__ for base in _own_bases(thing)[1:] if base.__name__ in armnb.__all__]


def flags():
    """For "command flag": the number of its values, its choices and its default."""
    (commands,) = (action for action in cli._parser()._actions if isinstance(action, argparse._SubParsersAction))
    return {
        f"{command} {flag}": {"nargs": action.nargs, "choices": action.choices, "default": action.default}
        for command, parser in commands.choices.items()
        for action in parser._actions
        for flag in action.option_strings or [action.dest]
    }


def examples():
    """One of each object that armnb hands out, by the way to it."""
    net, images = armnb.examples.digits(), armnb.examples.digit_images()[0]
    model, int8 = armnb.compile(net, threads=2), armnb.quantize(net, images[:5])
    profile = model.profile(images[:64], runs=5)
    bench = armnb.widgets.Workbench(net).run(threads=1)
    bench.timeline.select("conv1")
    return {
        "Network": net,
        "Node": net.nodes[0],
        "Tensor": armnb.Network().constant([1.0]),
        "Quantization": armnb.Quantization(0.5, 1),
        "Model": model,
        "Optimization": armnb.optimize(net),
        "Profile": profile,
        "TimelineModel": profile.timeline,
        "Machine": profile.machine,
        "Conditions": profile.conditions,
        "Comparison": armnb.compare(profile, profile),
        "QuantizationReport": armnb.quantization_report(net, int8, images[:2], seconds=0),
        "Case": armnb.layertests.case("AbsTest"),
        "Outcome": armnb.layertests.check("AbsTest"),
        "Workbench": bench,
        "GraphBuilder": bench.builder,
        "Timeline": bench.timeline,
        "LayerTests": armnb.widgets.LayerTests("AbsTest").run(),
        "cpu()": armnb.cpu(),
        "limits": armnb.limits,
        "Network.summary()": net.summary(),
        "diff()": armnb.diff(model, armnb.compile(net, "CpuRef"), images[:1]),
        "sweep()": armnb.sweep(net, runs=1, keep_profiles=True, progress=False),
        "layertests.run()": armnb.layertests.run("AbsTest"),
        "layertests.support()": armnb.layertests.support("AbsTest"),
    } | {f"Profile.summary({by!r})": profile.summary(by) for by in ("layer", "workload", "type", "backend", "kernel")}


def attributes(example):
    """The public attributes of an object, without those that ipywidgets gives to every widget."""
    if isinstance(example, pd.DataFrame):
        return []
    kind = type(example)
    names = {name for base in _own_bases(kind) for name in vars(base)} | set(getattr(example, "__dict__", ()))
    if dataclasses.is_dataclass(example):
        names |= {field.name for field in dataclasses.fields(example)}
    return sorted(name for name in names if not name.startswith("_"))


def frames(objects):
    """The columns of every frame among the objects and their attributes."""
    found = dict(objects)
    for label, example in objects.items():
        found |= {f"{label}.{name}": getattr(example, name) for name in attributes(example)}
    return {label: list(frame.columns) for label, frame in found.items() if isinstance(frame, pd.DataFrame)}
