"""This module implements the `armnb` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn
from zipfile import BadZipFile

import numpy as np

import armnb

# Each command imports what it needs when it runs, so that `armnb --help` does not wait for pandas.

MOST_RESULTS_SHOWN = 40
PLAIN_SIGNS = {"µ": "u", "…": "~"}  # each replacement is one character, so that columns stay aligned


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["lab"]:
        from armnb.lab import with_joined_values

        words = with_joined_values(words)
    arguments, others = parser.parse_known_args(words)
    if others and arguments.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    arguments.flags = others
    try:
        text, status = arguments.run(arguments)
        print(_printable(text, sys.stdout.encoding), flush=True)
        return status
    except BrokenPipeError:  # the reader, such as `| head`, has closed the pipe
        sys.stdout = None
    except armnb.Error as error:
        print(f"armnb: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _printable(text: str, encoding: str | None) -> str:
    """Return the text in a form that `encoding` can represent, for a terminal or file that may not be UTF-8.

    A character that the encoding lacks is written as an escape sequence.
    """
    encoding = encoding or "utf-8"
    for sign, plain in PLAIN_SIGNS.items():
        if not sign.encode(encoding, "ignore"):
            text = text.replace(sign, plain)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="armnb", description=armnb.__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    about = "run a model on sample data, and print where its time goes"
    profile = commands.add_parser("profile", help=about, description=about)
    profile.add_argument("model", help="a .tflite, .onnx or .armnb file")
    profile.add_argument("--threads", type=int, help="default: every core that this process may use")
    profile.add_argument("--engine", default="armnb", help="the runtime: armnb (the default), onnxruntime or litert")
    profile.add_argument("--runs", type=int, default=20, help="inferences to time (default: %(default)s)")
    profile.add_argument("--backends", default="CpuAcc,CpuRef", help="in order of preference (default: %(default)s)")
    profile.add_argument("--by", default="layer", choices=["layer", "workload", "type", "backend", "kernel", "module"])
    profile.add_argument("--depth", type=int, help="with --by module: how many levels of modules to show")
    profile.add_argument(
        "--no-optimize",
        dest="optimize",
        action="store_false",
        help="do not optimize: run each layer as its own workload",
    )
    profile.add_argument(
        "--size", action="append", type=_size, metavar="NAME=N", help="the size of a free dimension; may be repeated"
    )
    profile.add_argument(
        "--inputs", metavar="FILE", help="a .npz file of inputs by name, to use instead of random data"
    )
    profile.add_argument("--plot", metavar="FILE", help="also save the timeline, as .png, .svg or .pdf")
    profile.add_argument("--save", metavar="FILE", help="also save a report (.html), or the profile (.json)")
    profile.set_defaults(run=_profile)

    about = "run the layer tests on each backend alone; the exit status is 1 if any fails"
    tests = commands.add_parser("layertests", help=about, description=about)
    tests.add_argument(
        "pattern", nargs="?", default="*", help="a pattern such as 'Less*Uint8*', or a word in the test names"
    )
    tests.add_argument("--backends", default="CpuAcc,CpuRef", help="default: %(default)s")
    shown = tests.add_mutually_exclusive_group()
    shown.add_argument("--all", action="store_true", help="print every result, not only the failures")
    shown.add_argument("--list", action="store_true", help="print the names, and run nothing")
    shown.add_argument("--support", action="store_true", help="print the support table, as Markdown")
    tests.set_defaults(run=_layertests)

    about = "open JupyterLab on the tutorials; other flags, such as --no-browser or --port=8890, go to JupyterLab"
    notebooks = commands.add_parser("lab", help=about, description=about, allow_abbrev=False)
    notebooks.add_argument("model", nargs="?", help="a model file, to open in a Workbench")
    notebooks.add_argument("--folder", default="armnb-lab", help="the folder to work in (default: %(default)s)")
    notebooks.set_defaults(run=_lab)

    about = "copy the course's notebooks to a folder, to hand them to a class"
    course = commands.add_parser("course", help=about, description=about)
    course.add_argument("folder", help="where to copy them; it is created if needed, and no file in it is replaced")
    course.add_argument("--no-solutions", dest="solutions", action="store_false", help="leave the solutions out")
    course.set_defaults(run=_course)

    about = "run the students' finished notebooks, and print a table of their marks; this runs the students' code"
    marking = commands.add_parser("mark", help=about, description=about)
    marking.add_argument("folder", help="a folder of notebooks, or of one such folder for each student")
    marking.add_argument("--csv", metavar="FILE", help="also save a row for each student and exercise, with its hint")
    marking.add_argument(
        "--timeout", type=int, default=120, help="the time limit for one cell, in seconds (default: %(default)s)"
    )
    marking.set_defaults(run=_mark)
    return parser


def _course(arguments: argparse.Namespace) -> tuple[str, int]:
    from armnb.lab.handout import write_course

    paths = write_course(arguments.folder, arguments.solutions)
    which = "with" if arguments.solutions else "without"
    return f"{paths[0].parent} has the {len(paths)} notebooks, {which} their solutions", 0


def _mark(arguments: argparse.Namespace) -> tuple[str, int]:
    from armnb.lab import marking  # Jupyter's client is slow to import

    marks = marking.mark_folder(arguments.folder, arguments.timeout)
    print(_printable(marking.as_table(marks), sys.stdout.encoding), flush=True)  # print before saving, which may fail
    if arguments.csv:
        marking.save_csv(marks, arguments.csv)
    return f"Saved the details in {arguments.csv}." if arguments.csv else "--csv FILE saves each exercise's hint.", 0


def _lab(arguments: argparse.Namespace) -> NoReturn:
    from armnb import lab

    command = lab.command(lab.prepare(arguments.folder, arguments.model), arguments.flags)
    os.execv(command[0], command)


def _backends(arguments: argparse.Namespace) -> list[str]:
    return [name.strip() for name in arguments.backends.split(",")]


def _layertests(arguments: argparse.Namespace) -> tuple[str, int]:
    from armnb.layertests.table import support_page

    if arguments.support:
        return support_page(), 0
    if arguments.list:
        return "\n".join(armnb.layertests.names(arguments.pattern)), 0
    results = armnb.layertests.run(arguments.pattern, _backends(arguments))
    is_failed = results.status == "failed"
    shown = results if arguments.all or len(results) <= MOST_RESULTS_SHOWN else results[is_failed]
    lines = [f"{row.status:12}{row.backend:8}{row.test}  {row.reason}".rstrip() for row in shown.itertuples()]
    for backend, statuses in results.groupby("backend", sort=False).status:
        counts = (f"{(statuses == status).sum()} {status}" for status in ("passed", "failed", "unsupported"))
        lines.append(f"{backend}: {', '.join(counts)}")
    return "\n".join(lines), int(is_failed.any())


def _profile(arguments: argparse.Namespace) -> tuple[str, int]:
    from armnb.display.tables import readable
    from armnb.display.text import shorten
    from armnb.profiling.files.trace_events import require_json_name
    from armnb.profiling.profile import SHOWN

    if arguments.save:
        require_json_name(arguments.save)  # check the name first, as the measurement may take long
    net = armnb.load(arguments.model)
    model = armnb.compile(net, _backends(arguments), arguments.threads, arguments.optimize, engine=arguments.engine)
    inputs = _read_inputs(arguments.inputs) if arguments.inputs else None
    profile, cpu = model.profile(inputs, arguments.runs, sizes=arguments.size and dict(arguments.size)), armnb.cpu()
    if arguments.plot:
        try:
            profile.plot().savefig(arguments.plot)
        except (OSError, ValueError) as error:
            raise armnb.Error(f"cannot save {arguments.plot}: {error}") from None
    if arguments.save:
        profile.save(arguments.save)
    summary = profile.summary(arguments.by, arguments.depth)
    table = readable(summary[[column for column in summary if column in (arguments.by, "workloads", *SHOWN)]])
    findings = [f"- {text}" for text in profile.findings.text]
    fallbacks = profile.workloads.query("reason != ''")
    notes = [f"{shorten(row.layer)} ran on {row.backend}. {row.reason}" for row in fallbacks.itertuples()]
    sizes = "".join(f", {name}={size}" for name, size in profile.inferences.sizes[0].items())
    lines = [profile.headline, f"on {cpu.name} ({cpu.isa}){sizes}", *findings, "", table.to_string(index=False), *notes]
    return "\n".join(lines), 0


def _size(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"write a size as in sequence=16, not {text!r}")
    return name.strip(), int(size)


def _read_inputs(path: str) -> dict[str, np.ndarray]:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return dict(arrays)
    except (OSError, ValueError, BadZipFile) as error:
        raise armnb.FileError(f"cannot read {path}: {error}; write it with numpy.savez(path, name=array)") from None
