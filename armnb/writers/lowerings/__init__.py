"""Rules that state a layer by simpler layers, for a format that has no operator for it."""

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
