"""The `armnb` command."""

import argparse
import sys
from collections.abc import Sequence

import armnb
from armnb.display.text import shorten


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        print(_profile(arguments), flush=True)
    except BrokenPipeError:  # `| head` has seen enough
        sys.stdout = None
    except armnb.Error as error:
        print(f"armnb: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="armnb", description=armnb.__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    about = "run a model on sample data, and print where its time goes"
    profile = commands.add_parser("profile", help=about, description=about)
    profile.add_argument("model", help="a .tflite file")
    profile.add_argument("--threads", type=int, help="default: every core that this process may use")
    profile.add_argument("--runs", type=int, default=20, help="inferences to time (default: %(default)s)")
    profile.add_argument("--backends", default="CpuAcc,CpuRef", help="in order of preference (default: %(default)s)")
    profile.add_argument("--by", default="layer", choices=["layer", "workload", "type", "backend", "kernel"])
    profile.add_argument("--no-optimize", dest="optimize", action="store_false", help="one workload for every layer")
    profile.add_argument("--plot", metavar="FILE", help="also save the timeline, as .png, .svg or .pdf")
    return parser


def _profile(arguments: argparse.Namespace) -> str:
    backends = [name.strip() for name in arguments.backends.split(",")]
    model = armnb.compile(armnb.load(arguments.model), backends, arguments.threads, arguments.optimize)
    profile, cpu = model.profile(runs=arguments.runs), armnb.cpu()
    if arguments.plot:
        try:
            profile.plot().savefig(arguments.plot)
        except (OSError, ValueError) as error:
            raise armnb.Error(f"cannot save {arguments.plot}: {error}") from None
    formats = {arguments.by: shorten, "share": "{:.1%}".format}
    table = profile.summary(arguments.by).to_string(index=False, formatters=formats, float_format="{:,.1f}".format)
    fallbacks = profile.workloads.query("reason != ''")
    notes = [f"{shorten(row.layer)} ran on {row.backend}. {row.reason}" for row in fallbacks.itertuples()]
    return "\n".join([profile.headline, f"on {cpu.name} ({cpu.isa})", "", table, *notes])
