"""This module finds the folders of the repository that are installed with the package."""

from importlib import import_module
from pathlib import Path


def shipped(folder: str) -> Path:
    """Return the path of the folder "native" or "notebooks", in the checkout if armnb runs from one."""
    checkout = Path(__file__).parents[1]
    installed = Path(str(import_module("armnb._native").__file__)).parent
    return (checkout if (checkout / "native/armnb.h").exists() else installed) / folder


def compiler_flags(isa: str) -> list[str]:
    """Return the flags that let a C compiler use an instruction set. A baseline instruction set needs none."""
    lines = (line.split() for line in (shipped("native") / "isa/flags.txt").read_text("utf-8").splitlines())
    return next((flags for name, *flags in lines if name == isa), [])
