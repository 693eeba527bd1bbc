// A float matrix product for layers with very few output channels, such as the last one of a segmenter.
//
// The tiles of gemm.h put a channel in each lane of a vector, so with one channel they leave most lanes idle. Here the
// lanes hold neighbouring terms of one sum instead, and are added up at the end. A panel is one channel's weights.
#include "gemm.h"
#include "transpose.h"

enum { ROWS = 8 };  // enough independent sums to hide the latency of a multiply-add

typedef uint32_t four_words __attribute__((vector_size(sizeof(four_floats))));

// Adds the upper half of each vector to its lower half, and interleaves the two results.
INLINE four_floats add_halves(four_floats a, four_floats b) {
    const four_words x = (four_words)a, y = (four_words)b;
    return (four_floats)PICK(x, y, LOW_OF_4) + (four_floats)PICK(x, y, HIGH_OF_4);
}

// Returns the total of each of four vectors.
INLINE four_floats totals_of(const vf32 sums[4]) {
    return add_halves(add_halves(fold_to_four(sums[0]), fold_to_four(sums[2])),
                      add_halves(fold_to_four(sums[1]), fold_to_four(sums[3])));
}

INLINE void add_span(vf32 *sums, const char *const *starts, size_t offset, const float *weights, size_t length,
                     const int rows) {
    size_t k = 0;
    for (; k + LANES <= length; k += LANES) {
        const vf32 factors = vf32_load(weights + k);
        UNROLL for (int r = 0; r < rows; r++) sums[r] =
            vf32_fma(vf32_load((const float *)(starts[r] + offset) + k), factors, sums[r]);
    }
    if (k == length) return;
    const vf32 factors = vf32_load_part(weights + k, length - k);
    UNROLL for (int r = 0; r < rows; r++) sums[r] =
        vf32_fma(vf32_load_part((const float *)(starts[r] + offset) + k, length - k), factors, sums[r]);
}

INLINE void dot_rows(const armnb_gemm_block *block, size_t row, const int rows) {
    const armnb_convolution *layer = block->layer;
    const armnb_windows *windows = block->windows;
    const char *starts[ROWS];
    vf32 sums[ROWS] = {{0}};
    UNROLL for (int r = 0; r < rows; r++) starts[r] = start_of_row(block, row + r);
    for (size_t span = 0; span < (windows ? windows->span_count : 1); span++) {
        const float *weights = (const float *)block->weights + span * block->depth;
        add_span(sums, starts, windows ? windows->spans[span] : 0, weights, block->depth, rows);
    }

    const float bias = ((const float *)layer->bias)[block->column];
    const four_floats totals[] = {totals_of(sums) + bias, totals_of(sums + 4) + bias};
    const float low = layer->output.low, high = layer->output.high;
    UNROLL for (int r = 0; r < rows; r++) {
        const size_t at = (row + r) * layer->out_stride;
        float result = totals[r / 4][r % 4];
        if (block->residual) result += block->residual[at];
        if (layer->slopes && result < 0) result *= layer->slopes[block->column];
        ((float *)block->output)[at] = vf32_clamp(vf32_splat(result), low, high)[0];
    }
}

static void dots_8x1(const armnb_gemm_block *block) {
    size_t row = 0;
    for (; row + ROWS <= block->rows; row += ROWS) dot_rows(block, row, ROWS);
    for (; row < block->rows; row++) dot_rows(block, row, 1);
}

KERNEL_TABLE(dots) = {
    KERNEL("gemm_dots", "dots_8x1", .multiply = dots_8x1, .rows = ROWS, .columns = 1, .group = 1,
           .input_size = sizeof(float), .weight_size = sizeof(float)),
    END_OF_TABLE,
};
