"""Profiles: each workload's execution, as frames and plots."""

from armnb.profiling.profile import Profile

__all__ = ["Profile"]
