"""This package checks the exercises of the course. Each check prints its verdict with a hint, and never raises."""

from armnb.course.functions import check_function
from armnb.course.im2col import Im2colBackend
from armnb.course.inside import excerpt, packed_weights
from armnb.course.kernels import check_layer_tests, check_neon_kernel, measure
from armnb.course.ladder import plot_ladder
from armnb.course.language import check_generate, empty_cache
from armnb.course.networks import check_cut, check_kept, check_residual_block, check_unfolded
from armnb.course.profiles import check_batch, check_duration_of, check_layers_of, check_share
from armnb.course.project import check_stage
from armnb.course.questions import check_answer
from armnb.course.waiting import progress

__all__ = [
    "Im2colBackend",
    "check_answer",
    "check_batch",
    "check_cut",
    "check_duration_of",
    "check_function",
    "check_generate",
    "check_kept",
    "check_layer_tests",
    "check_layers_of",
    "check_neon_kernel",
    "check_residual_block",
    "check_share",
    "check_stage",
    "check_unfolded",
    "empty_cache",
    "excerpt",
    "measure",
    "packed_weights",
    "plot_ladder",
    "progress",
]
