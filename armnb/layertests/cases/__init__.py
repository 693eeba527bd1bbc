"""This package has the built-in layer tests.

Each gives its expected result as a formula for one element, computed in Python's own float64 arithmetic.
"""

from armnb.layertests.cases import (  # noqa: F401 (each fills in the catalog)
    assembling,
    attention,
    bits,
    comparisons,
    control,
    conversions,
    detection,
    elementwise,
    indexing,
    movement,
    normalization,
    quantized_weights,
    recurrent,
    reduction,
    sampling,
    selection,
    spectral,
    weighted,
    windowed,
)
