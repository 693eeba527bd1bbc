// One row of floats times weights that were packed for many rows.
//
// A model whose sizes are free packs its weights once, and may then be called with a single row: a decoder does that
// for every token. One row of one narrow panel has too few sums to keep the CPU busy, and reads memory in one stream.
// So this loop goes down several panels side by side. Each sum adds its terms in the same order as a tile does.
#pragma once
#include "gemm.h"

enum { ROW_VECTORS = 8, ROW_COLUMNS = ROW_VECTORS * LANES };

// Computes whole groups of ROW_COLUMNS channels, from `column` up to `end`.
// `output` and `residual` point at channel 0.
static inline void multiply_one_row(const armnb_convolution *layer, const float *input, size_t depth, size_t column,
                                    size_t end, float *output, const float *residual) {
    const size_t width = layer->gemm->columns;
    for (; column < end; column += ROW_COLUMNS) {
        const float *weights[ROW_VECTORS];
        vf32 sums[ROW_VECTORS];
        UNROLL for (size_t v = 0; v < ROW_VECTORS; v++) {
            const size_t at = column + v * LANES;
            weights[v] = (const float *)layer->weights + (at - at % width) * depth + at % width;
            sums[v] = vf32_load((const float *)layer->bias + at);
        }
        for (size_t k = 0, offset = 0; k < depth; k++, offset += width) {
            const vf32 x = vf32_splat(input[k]);
            UNROLL for (size_t v = 0; v < ROW_VECTORS; v++) add_product(&sums[v], x, vf32_load(weights[v] + offset));
        }
        UNROLL for (size_t v = 0; v < ROW_VECTORS; v++) {
            const size_t at = column + v * LANES;
            if (residual) sums[v] += vf32_load(residual + at);
            if (layer->slopes) sums[v] = with_slope(sums[v], vf32_load(layer->slopes + at));
            vf32_store(output + at, vf32_clamp(sums[v], layer->output.low, layer->output.high));
        }
    }
}

// Returns the number of panels, out of `count`, that `multiply_one_row` should take: they must make whole groups of
// channels. A kernel for one row, or a wide panel, has enough sums by itself.
static inline size_t panels_for_one_row(const armnb_kernel *gemm, size_t count) {
    if (gemm->rows == 1 || gemm->input_size != sizeof(float) || gemm->columns >= ROW_COLUMNS) return 0;
    if (gemm->columns % LANES) return 0;
    while (count * gemm->columns % ROW_COLUMNS) count--;
    return count;
}
