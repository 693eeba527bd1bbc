"""A program that was written against a release keeps working. Names, arguments and columns may only be added."""

import json
from pathlib import Path

import pytest

from armnb.layertests import catalog
from support import surface

HERE = Path(__file__).parent
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture(params=sorted(HERE.glob("*/surface.json")), ids=lambda path: path.parent.name)
def released(request):
    return json.loads(request.param.read_text())


@pytest.fixture(scope="module")
def examples():
    return surface.examples()


def broken_calls(before, now):
    """Why a call that suited the parameters `before` may fail, or mean something else, with those of `now`."""
    today = {name: (position, kind, default) for position, (name, kind, default) in enumerate(now)}
    for position, (name, kind, default) in enumerate(before):
        if kind.startswith("VAR_"):
            if kind not in [each[1] for each in now]:
                yield f"*{name} is gone"
            continue
        if name not in today:
            yield f"{name} is gone"
            continue
        new_position, new_kind, new_default = today.pop(name)
        if kind in POSITIONAL and new_position != position:
            yield f"{name} has moved"
        if new_kind not in (kind, "POSITIONAL_OR_KEYWORD"):
            yield f"{name} is now {new_kind}"
        if default and new_default != default:
            yield f"the default of {name} was {default}"
    for name, (_, kind, default) in today.items():
        if not default and not kind.startswith("VAR_"):
            yield f"{name} is new, and has no default"


@pytest.mark.parametrize(
    ("now", "problems"),
    [
        (lambda a, b=1, c=2, *, d=3: 0, []),
        (lambda a=0, b=1: 0, []),
        (lambda a: 0, ["b is gone"]),
        (lambda a, c=2, b=1: 0, ["b has moved"]),
        (lambda a, *, b=1: 0, ["b is now KEYWORD_ONLY"]),
        (lambda a, b=2: 0, ["the default of b was 1"]),
        (lambda a, b=1, *, c: 0, ["c is new, and has no default"]),
    ],
)
def test_what_counts_as_a_break(now, problems):
    assert list(broken_calls(surface.parameters(lambda a, b=1: 0), surface.parameters(now))) == problems


def test_every_name_is_there_and_takes_its_old_arguments(released):
    problems = []
    for name, before in released["names"].items():
        try:
            thing = surface.find(name)
        except (AttributeError, ImportError):
            problems.append(f"{name} is gone")
            continue
        if before is not None:
            problems += [f"{name}: {problem}" for problem in broken_calls(before, surface.parameters(thing))]
    assert problems == []


def test_classes_keep_their_bases(released):
    for name, bases in released["bases"].items():
        assert set(bases) <= set(surface.public_bases(surface.find(name))), name


def test_objects_keep_their_attributes(released, examples):
    wanted = [(label, name) for label, names in released["attributes"].items() for name in names]
    assert [f"{label}.{name}" for label, name in wanted if not hasattr(examples[label], name)] == []


def test_frames_keep_their_columns_in_their_order(released, examples):
    frames = surface.frames(examples)
    for label, columns in released["frames"].items():
        assert [column for column in frames[label] if column in columns] == columns, label


def test_commands_keep_their_flags(released):
    flags = surface.flags()
    for flag, before in released["flags"].items():
        now = flags[flag]
        assert (now["nargs"], now["default"]) == (before["nargs"], before["default"]), flag
        assert now["choices"] is None or set(before["choices"]) <= set(now["choices"]), flag


@pytest.mark.parametrize(
    "program", sorted(HERE.glob("*/programs/*.txt")), ids=lambda path: f"{path.parts[-3]}-{path.stem}"
)
def test_the_examples_of_a_releases_manual_run(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalog, "_registered", {})
    exec(compile(program.read_text("utf-8"), program, "exec"), {})
