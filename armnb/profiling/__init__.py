"""Profiles: each workload's execution, as frames and plots; and comparisons, sweeps and files of them."""

from armnb.profiling.comparison import Comparison, compare
from armnb.profiling.conditions import Conditions
from armnb.profiling.files import load_profile
from armnb.profiling.machine import Machine
from armnb.profiling.profile import Profile
from armnb.profiling.record import Recording
from armnb.profiling.sweeps import sweep
from armnb.profiling.timeline import TimelineModel

__all__ = [
    "Comparison",
    "Conditions",
    "Machine",
    "Profile",
    "Recording",
    "TimelineModel",
    "compare",
    "load_profile",
    "sweep",
]
