"""This module sets up a matrix product with quantized weights, for dense layers, convolutions and LSTMs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from armnb._native import lib
from armnb.backends.native import gemm
from armnb.backends.native.kernels import Kernel, label
from armnb.backends.native.narrow_panels import NarrowWeights, pack_bytes, pack_for_floats, pack_nibbles
from armnb.backends.native.panels import MULTIPLY_ADDS_PER_CYCLE, choose_kernel
from armnb.backends.native.table import Request
from armnb.backends.native.weights import LARGEST_STEP
from armnb.graph.sizes import at_least, choose, divide_up
from armnb.layers import QuantizedFullyConnected

ROUNDINGS = {"Tensor": lib.ARMNB_BY_TENSOR, "Row": lib.ARMNB_BY_ROW, "Block": lib.ARMNB_BY_BLOCK}
DECODED_BLOCK = 1024 * 1024  # bytes of rows; each block of rows decodes all the weights again


def could_overflow(depth: int) -> bool:
    """Return whether a sum of this many products of two bytes could overflow int32."""
    return 2 * depth * LARGEST_STEP**2 >= 2**31


@dataclass(frozen=True)
class NarrowProduct:
    """A NarrowProduct is a matrix of quantized weights, packed for the kernel that multiplies rows by it."""

    layer: QuantizedFullyConnected
    channels: int
    kernel: Kernel
    tile: Kernel
    """The kernel whose tile the weights are packed for. Unless the product is in floats, this is `kernel` too."""
    name: str
    packed: dict[str, Any]

    @classmethod
    def of(
        cls, layer: QuantizedFullyConnected, channels: int, request: Request, read: Callable[[], NarrowWeights]
    ) -> "NarrowProduct":
        """Choose the kernel, and pack the weights that `read` returns unless the model has packed them already."""
        pack: Callable[[NarrowWeights, Kernel], dict[str, Any]]
        if layer.rounding == "Float":
            kernel, pack = request.kernel("dequantized_product"), pack_for_floats
            tile = choose_kernel(request.kernels("gemm_float"), 2, channels, layer.width)
            name = label(tile, request.x, f"dequantized{layer.bits}_{tile.rows}x{tile.columns}")
        else:
            kernel = tile = request.kernel("scaled_8" if layer.bits == 8 else "scaled_4")
            pack, name = pack_bytes if layer.bits == 8 else pack_nibbles, label(kernel, request.x)
        return cls(layer, channels, kernel, tile, name, request.packed(name, lambda: pack(read(), tile)))

    def fields(self, **product: Any) -> dict[str, Any]:
        """Return the fields of an `armnb_scaled_product`. The arguments are further fields of its `product`."""
        layer = self.layer
        sizes = {"in_channels": layer.width, "in_stride": layer.width, "out_channels": self.channels}
        product = {"gemm": self.tile, "out_stride": self.channels} | sizes | self.packed["product"] | product
        form = {"depth": layer.width, "bits": layer.bits, "block_size": layer.block_width, "blocks": layer.blocks}
        return form | self.packed | {"product": product, "rounding": ROUNDINGS.get(layer.rounding, 0)}

    def blocking(self, rows: int) -> tuple[dict[str, int], int]:
        """Return the fields that say how this many rows are cut into blocks and shared, and the number of items."""
        tile, is_float = self.tile, self.layer.rounding == "Float"
        tiles, panels = divide_up(rows, tile.rows), divide_up(self.channels, tile.columns)
        block_bytes = DECODED_BLOCK if is_float else gemm.LARGE_BLOCK
        blocks = divide_up(tiles, max(1, block_bytes // (tile.rows * self.layer.width * tile.input_size)))
        # Threads that divide the columns each round all rows. Threads that divide the rows each read all weights.
        split_columns = at_least(self.channels // (1 if is_float else 8), rows) if panels > 1 else 0
        fields = {"block_rows": tile.rows * divide_up(tiles, blocks), "split_columns": split_columns}
        return fields, choose(split_columns, panels, tiles)

    def cycles(self, rows: int) -> int:
        """Estimate the time of the arithmetic for this many rows."""
        rate = MULTIPLY_ADDS_PER_CYCLE * (1 if self.layer.rounding == "Float" else 2)
        return rows * self.channels * self.layer.width // rate
