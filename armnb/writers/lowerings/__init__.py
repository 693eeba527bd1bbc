"""This package has lowerings: rules that express a layer as simpler layers, for a format with no operator for it."""

from armnb.writers.lowerings import (  # noqa: F401 (each fills in the table)
    attention,
    detection,
    elementwise,
    indexing,
    movement,
    normalization,
    products,
    recurrent,
    sampling,
    windowed,
)
