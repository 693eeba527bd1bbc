"""This package times a model's workloads, shows the times as frames and plots, and compares and saves profiles."""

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
