"""This package has layer tests: small named cases with known results, to be run on any backend."""

from armnb.layertests.catalog import Case, case, names, register, register_layer
from armnb.layertests.runner import Outcome, check, run, support

__all__ = ["Case", "Outcome", "case", "check", "names", "register", "register_layer", "run", "support"]
