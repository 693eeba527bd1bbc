// This is the matrix product that Convolution2d and FullyConnected use, except for its innermost loop.
//
// A tile of `rows` pixels by `vectors` vectors of channels keeps its sums in registers for the whole depth. One
// step of the depth loads `rows + vectors` operands and does `rows * vectors` multiply-adds, so the best tile is
// the largest that leaves room for those operands: 6 x 2 of AVX2's 16 registers, 6 x 4 of NEON's 32.
//
// An instruction set's gemm.c writes the loop that adds up one tile, and makes kernels of it with GEMM.
#pragma once
#include "vector.h"

// A block of packed input rows, to be multiplied by one panel of weights.
struct armnb_gemm_block {
    const armnb_convolution *layer;
    const char *input;
    size_t input_stride, rows, depth;  // the stride is in bytes
    const armnb_windows *windows;      // if set, the rows are these, and `depth` is that of one span
    const int32_t *row_sums;           // needed only with weight zero points
    const void *weights;
    size_t column;  // the panel's first channel
    void *output;   // `output` and `residual` point at the block's first row and the panel's first channel
    const float *residual;
    // A deep float product is summed in slices of its depth. Between slices, its sums wait as [row][column of a panel].
    const float *sums_so_far;  // if set, the sums start from these, and not from the bias
    float *unfinished_sums;    // if set, the sums are stored here as they are, and not in the output
    const char *ahead;         // what to prefetch during the product, `prefetch_step` bytes at a time
    size_t prefetch_step;
};

// The part of a product that one thread does.
typedef struct {
    range rows, panels;
} share;

// The items from `begin` to `end` are panels if the layer has `split_columns`, and else tiles of rows.
INLINE share share_of(const armnb_convolution *layer, size_t rows, size_t begin, size_t end) {
    const armnb_kernel *gemm = layer->gemm;
    if (layer->split_columns) return (share){{0, rows}, {begin, end}};
    return (share){{begin * gemm->rows, min_size(end * gemm->rows, rows)},
                   {0, divide_up(layer->out_channels, gemm->columns)}};
}

enum { MAX_TILE_ROWS = 8, MAX_TILE_VECTORS = MAX_TILE_ROWS * 8 };

// Large weights come from memory, and the first tile of each panel would wait for them. So while the tiles of one
// panel work, each tile prefetches its share of the next panel. For every four terms, a float loop makes one prefetch
// for each 8 columns.
typedef struct {
    const char *at;
    size_t step;
} lookahead;

static inline void plan_prefetch(armnb_gemm_block *block, size_t size) {
    const armnb_kernel *gemm = block->layer->gemm;
    const size_t columns = min_size(gemm->columns, round_up(block->layer->out_channels, gemm->lanes));
    const size_t steps = divide_up(block->rows, gemm->rows) * divide_up(block->depth, 4) * divide_up(columns, 8);
    block->prefetch_step = min_size(divide_up(size, steps), 64);
}

INLINE void look_ahead(lookahead *ahead, const int vectors) {
    UNROLL for (int i = 0; i < (vectors * LANES + 7) / 8; i++, ahead->at += ahead->step)
        __builtin_prefetch(ahead->at, 0, 2);
}

// A tile's size, as parameters and as arguments. They are constants wherever a function is inlined.
// `panel_vectors` is above `vectors` if only the left part of the panel has channels.
#define TILE_SIZE const int rows, const int vectors, const int panel_vectors
#define TILE rows, vectors, panel_vectors

// Adds input[row][k] * weights[k][column] to sums[row * vectors + vector], for every k below `depth`.
typedef void float_loop(vf32 *sums, const float *const *input, const float *weights, size_t depth, lookahead ahead,
                        TILE_SIZE);
typedef void integer_loop(vi32 *sums, const void *const *input, const void *weights, size_t depth, TILE_SIZE);

INLINE void add_term(vf32 *sums, const float *const *input, const float *weights, size_t k, TILE_SIZE) {
    UNROLL for (int r = 0; r < rows; r++) {
        const vf32 x = vf32_splat(input[r][k]);
        UNROLL for (int v = 0; v < vectors; v++) {
            add_product(&sums[r * vectors + v], x, vf32_load(weights + (k * panel_vectors + v) * LANES));
        }
    }
}

// The float loop for a CPU that multiplies by a value broadcast from memory.
INLINE void sum_by_broadcast(vf32 *sums, const float *const *input, const float *weights, size_t depth, lookahead ahead,
                             TILE_SIZE) {
    size_t k = 0;
    for (; k + 4 <= depth; k += 4) {
        if (rows > 1) look_ahead(&ahead, vectors);
        UNROLL for (size_t i = 0; i < 4; i++) add_term(sums, input, weights, k + i, TILE);
    }
    for (; k < depth; k++) add_term(sums, input, weights, k, TILE);
}

INLINE vf32 with_slope(vf32 x, vf32 slope) { return vf32_select((vi32)(x < 0), x * slope, x); }

INLINE const char *start_of_row(const armnb_gemm_block *block, size_t row) {
    return block->input + (block->windows ? block->windows->starts[row] : row * block->input_stride);
}

INLINE void float_tile(const armnb_gemm_block *block, size_t row, size_t columns, float_loop loop,
                       const size_t full_rows, TILE_SIZE) {
    const armnb_convolution *layer = block->layer;
    const armnb_windows *windows = block->windows;
    const float *input[MAX_TILE_ROWS], *bias = (const float *)layer->bias + block->column;
    const size_t panel_width = (size_t)panel_vectors * LANES;
    vf32 sums[MAX_TILE_VECTORS];
    UNROLL for (int i = 0; i < rows * vectors; i++) sums[i] = vf32_load(bias + i % vectors * LANES);
    if (block->sums_so_far) {
        UNROLL for (int i = 0; i < rows * vectors; i++) sums[i] =
            vf32_load(block->sums_so_far + (row + i / vectors) * panel_width + i % vectors * LANES);
    }
    UNROLL for (int r = 0; r < rows; r++) {
        input[r] = (const float *)start_of_row(block, row + r);
        // The tile's own lines arrive while it sums.
        UNROLL for (int line = 0; line < vectors * LANES; line += 16) {
            __builtin_prefetch((float *)block->output + (row + r) * layer->out_stride + line, 1);
            if (block->residual) __builtin_prefetch(block->residual + (row + r) * layer->out_stride + line);
        }
    }

    const size_t share = row / full_rows * (block->depth / 4) * ((vectors * LANES + 7) / 8) * block->prefetch_step;
    const lookahead ahead = {block->ahead + share, block->prefetch_step};
    const float *weights = block->weights;
    for (size_t span = 0;; weights += block->depth * panel_width) {
        loop(sums, input, weights, block->depth, ahead, TILE);
        if (!windows || ++span == windows->span_count) break;
        UNROLL for (int r = 0; r < rows; r++) input[r] +=
            (windows->spans[span] - windows->spans[span - 1]) / sizeof(float);
    }

    if (block->unfinished_sums) {
        float *to = block->unfinished_sums + row * panel_width;
        UNROLL for (int i = 0; i < rows * vectors; i++)
            vf32_store(to + i / vectors * panel_width + i % vectors * LANES, sums[i]);
        return;
    }

    // A tile is never wider than it has to be, so only its last vector can be ragged.
    const size_t stride = layer->out_stride, last = columns - (size_t)(vectors - 1) * LANES;
    const float low = layer->output.low, high = layer->output.high;
    if (block->residual) {
        UNROLL for (int i = 0; i < rows * vectors; i++) {
            const int v = i % vectors;
            const float *from = block->residual + (row + i / vectors) * stride + v * LANES;
            sums[i] += v < vectors - 1 || last == LANES ? vf32_load(from) : vf32_load_part(from, last);
        }
    }
    if (layer->slopes) {
        UNROLL for (int i = 0; i < rows * vectors; i++) sums[i] =
            with_slope(sums[i], vf32_load(layer->slopes + block->column + i % vectors * LANES));
    }
    float *output = (float *)block->output + row * stride;
    UNROLL for (int r = 0; r < rows; r++, output += stride) {
        UNROLL for (int v = 0; v < vectors; v++) {
            const vf32 result = vf32_clamp(sums[r * vectors + v], low, high);
            if (v < vectors - 1 || last == LANES) {
                vf32_store(output + v * LANES, result);
            } else {
                store_part(output + v * LANES, (vu8)result, last * sizeof(float));
            }
        }
    }
}

static __attribute__((noinline, unused)) void store_ragged(uint8_t *to, size_t stride, const uint8_t *from,
                                                           size_t width, size_t rows, size_t columns) {
    for (size_t r = 0; r < rows; r++) copy_bytes(to + r * stride, from + r * width, columns);
}

INLINE void integer_tile(const armnb_gemm_block *block, size_t row, size_t columns, integer_loop loop, TILE_SIZE) {
    const armnb_convolution *layer = block->layer;
    const int count = rows * vectors;
    const void *input[MAX_TILE_ROWS];
    const int32_t *bias = (const int32_t *)layer->bias + block->column;
    vi32 sums[MAX_TILE_VECTORS];
    UNROLL for (int r = 0; r < rows; r++) input[r] = start_of_row(block, row + r);
    UNROLL for (int i = 0; i < count; i++) sums[i] = vi32_load(bias + i % vectors * LANES);

    const armnb_windows *windows = block->windows;
    const char *weights = block->weights;
    for (size_t span = 0;; weights += block->depth * panel_vectors * LANES * layer->gemm->weight_size) {
        loop(sums, input, weights, block->depth, TILE);
        if (!windows || ++span == windows->span_count) break;
        UNROLL for (int r = 0; r < rows; r++) input[r] =
            (const char *)input[r] + (windows->spans[span] - windows->spans[span - 1]);
    }

    if (block->row_sums) {
        const int32_t *zero_points = layer->weight_zero_points + block->column;
        UNROLL for (int i = 0; i < count; i++) {
            sums[i] -= vi32_load(zero_points + i % vectors * LANES) * block->row_sums[row + i / vectors];
        }
    }

    if (!layer->scales) {  // Winograd's method goes on with the sums themselves, and has room for whole vectors
        int32_t *to = (int32_t *)block->output + row * layer->out_stride;
        const size_t stride = layer->out_stride;
        UNROLL for (int i = 0; i < count; i++)
            memcpy(to + i / vectors * stride + i % vectors * LANES, &sums[i], sizeof(vi32));
        return;
    }

    // Four vectors of sums narrow to one of bytes, so the tile's rows end up one after another in `bytes`.
    const float *scales = layer->scales + block->column;
    vu8 bytes[MAX_TILE_VECTORS / 4];
    UNROLL for (int i = 0; i < count; i += 4) {
        vf32 steps[4];
        UNROLL for (int j = 0; j < 4; j++) {
            const int at = i + j < count ? i + j : i;
            steps[j] = vf32_from_i32(sums[at]) * vf32_load(scales + at % vectors * LANES);
        }
        bytes[i / 4] = vu8_from_steps(steps, &layer->output);
    }
    const size_t stride = layer->out_stride, width = (size_t)vectors * LANES;
    uint8_t *output = (uint8_t *)block->output + row * stride;
    if (columns == width) {
        UNROLL for (int r = 0; r < rows; r++) memcpy(output + r * stride, (uint8_t *)bytes + r * width, width);
    } else {
        uint8_t ragged[sizeof bytes];
        memcpy(ragged, bytes, (size_t)rows * width);
        store_ragged(output, stride, ragged, width, (size_t)rows, columns);
    }
}

// Computes one tile with the loop `floats` or the loop `integers`. The other of the two is NULL.
INLINE void one_tile(const armnb_gemm_block *block, size_t row, size_t columns, float_loop floats,
                     integer_loop integers, const int full_rows, TILE_SIZE) {
    if (floats) {
        float_tile(block, row, columns, floats, (size_t)full_rows, TILE);
    } else {
        integer_tile(block, row, columns, integers, TILE);
    }
}

// Every size of tile is compiled by itself: the switches below turn a count into a constant.

INLINE void tiles_down(const armnb_gemm_block *block, size_t columns, float_loop floats, integer_loop integers,
                       TILE_SIZE) {
    size_t row = 0;
    for (; row + rows <= block->rows; row += rows) one_tile(block, row, columns, floats, integers, rows, TILE);
#define LOWER(n)                                                                                        \
    case n:                                                                                             \
        if (n < rows) one_tile(block, row, columns, floats, integers, rows, n, vectors, panel_vectors); \
        break;
    switch (block->rows - row) { LOWER(1) LOWER(2) LOWER(3) LOWER(4) LOWER(5) LOWER(6) LOWER(7) }
}

INLINE void multiply_panel(const armnb_gemm_block *block, float_loop floats, integer_loop integers, const int rows,
                           const int vectors) {
    const size_t columns = min_size(block->layer->out_channels - block->column, (size_t)vectors * LANES);
#define NARROWER(n)                                                                       \
    case n:                                                                               \
        if (n <= vectors) tiles_down(block, columns, floats, integers, rows, n, vectors); \
        break;
    switch (divide_up(columns, LANES)) {
        NARROWER(1) NARROWER(2) NARROWER(3) NARROWER(4) NARROWER(5) NARROWER(6) NARROWER(7) NARROWER(8)
    }
}

// GEMM defines a kernel's function, and GEMM_KERNEL its row in the table.
#define GEMM(function, floats, integers, tile_rows, tile_vectors)                    \
    enum { function##_ROWS = tile_rows, function##_COLUMNS = tile_vectors * LANES }; \
    static void function(const armnb_gemm_block *block) {                            \
        multiply_panel(block, floats, integers, tile_rows, tile_vectors);            \
    }
#define GEMM_KERNEL(operation, function, terms, input_type, weight_type)                                       \
    KERNEL(operation, #function, .multiply = function, .rows = function##_ROWS, .columns = function##_COLUMNS, \
           .group = terms, .input_size = sizeof(input_type), .weight_size = sizeof(weight_type),               \
           .unsigned_input = (input_type) - 1 > 0)
