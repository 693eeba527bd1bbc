// This is the product of float rows and 8-bit or 4-bit weights, in integers, except for its innermost loop.
//
// The rows are rounded to 8 bits, a block of rows at a time. The integer sums are exact, and become floats by the
// scales of the inputs and of the weights. One packing of the weights serves any number of rows. With one row, as in
// a decoder, each weight is used once, and the time is that of reading the weights from memory.
//
// 8-bit weights have one scale for each channel, and are packed as a convolution's are, filled up to whole chunks.
// They can also be those of a convolution, whose rows are the windows of an image that is rounded as a whole.
//
// 4-bit weights have a scale for each block, and each block is filled up to whole chunks of 32 terms. For each chunk a
// panel holds its columns' scales, then any zero points, then [32 / (2 * group)][columns][group] bytes. The low halves
// of those bytes are one group of terms, and the high halves are the next. The scales are float16 if that holds them
// exactly, as it does for most published language models. A token then has a tenth less to read.
//
// An instruction set's gemm.c writes the loop that adds up one tile, and makes kernels of it with SCALED.
#pragma once
#include "gemm.h"
#include "scaled_rows.h"

enum { CACHE_LINE = 64 };

// A core reads several streams from memory faster than one. So a single row goes down this many panels side by side.
enum { STREAMS = 4 };

// How many bytes of weights are fetched ahead of a single row, in each stream, and ahead of a taller tile.
enum { ROW_LEAD = 640, TILE_LEAD = 2048 };

// Asks for the weights that a tile needs soon. Call it once for each cache line of weights.
INLINE void read_ahead(const void *weights, const int rows) {
    __builtin_prefetch((const char *)weights + (rows == 1 ? ROW_LEAD : TILE_LEAD));
}

// ---- Tiles ----

// One panel of weights, and where its results go.
typedef struct {
    const armnb_scaled_product *layer;
    const rounded_rows *input;
    const char *weights;
    size_t rows, column;
    float *output;  // `output` and `residual` point at the block's first row and the panel's first channel
    const float *residual;
} scaled_panel;

INLINE void store_tile(const scaled_panel *panel, size_t row, const vf32 *results, const int rows, const int vectors) {
    const armnb_convolution *product = &panel->layer->product;
    const size_t columns = product->out_channels - panel->column;
    UNROLL for (int i = 0; i < rows * vectors; i++) {
        const size_t first = (size_t)(i % vectors) * LANES, at = (row + i / vectors) * product->out_stride + first;
        if (first >= columns) continue;
        vf32 result = results[i] + vf32_load((const float *)product->bias + panel->column + first);
        if (panel->residual) result += load_elements(panel->residual + at, columns - first, ARMNB_FLOAT32, 0);
        store_floats(panel->output + at, vf32_clamp(result, product->output.low, product->output.high),
                     columns - first);
    }
}

INLINE void finish_bytes(vi32 *sums, const scaled_panel *panel, size_t row, const int rows, const int vectors) {
    const armnb_scaled_product *layer = panel->layer;
    vf32 results[MAX_TILE_VECTORS];
    UNROLL for (int i = 0; i < rows * vectors; i++) {
        const row_facts *facts = &panel->input->rows[row + i / vectors];
        const size_t column = panel->column + (size_t)(i % vectors) * LANES;
        if (facts->zero_point) sums[i] -= vi32_load((const int32_t *)layer->column_sums + column) * facts->zero_point;
        if (layer->has_zero_points) sums[i] -= vi32_load(layer->product.weight_zero_points + column) * facts->sum;
        results[i] = vf32_from_i32(sums[i]) * (vf32_load(layer->product.scales + column) * facts->scale);
    }
    store_tile(panel, row, results, rows, vectors);
}

INLINE void tile_of_bytes(const scaled_panel *panel, size_t row, integer_loop loop, const int rows, const int vectors) {
    const void *input[MAX_TILE_ROWS];
    vi32 sums[MAX_TILE_VECTORS];
    UNROLL for (int r = 0; r < rows; r++) input[r] = panel->input->values + (row + r) * panel->input->row_size;
    UNROLL for (int i = 0; i < rows * vectors; i++) sums[i] = vi32_splat(0);
    loop(sums, input, panel->weights, panel->layer->depth, rows, vectors, vectors);
    finish_bytes(sums, panel, row, rows, vectors);
}

INLINE void row_of_bytes(const scaled_panel panels[STREAMS], integer_loop loop, const int vectors) {
    const size_t depth = panels->layer->depth, input_size = panels->layer->product.gemm->input_size;
    vi32 sums[MAX_TILE_VECTORS];
    UNROLL for (int i = 0; i < STREAMS * vectors; i++) sums[i] = vi32_splat(0);
    for (size_t k = 0; k < depth; k += CHUNK_TERMS) {
        const void *input[MAX_TILE_ROWS] = {panels->input->values + k * input_size};
        UNROLL for (int s = 0; s < STREAMS; s++)
            loop(sums + s * vectors, input, panels[s].weights + k * vectors * LANES, CHUNK_TERMS, 1, vectors, vectors);
    }
    UNROLL for (int s = 0; s < STREAMS; s++) finish_bytes(sums + s * vectors, panels + s, 0, 1, vectors);
}

// What stands before the 4-bit weights of a chunk.
typedef enum { FLOAT_SCALES, HALF_SCALES, SCALES_AND_ZERO_POINTS } chunk_header;

INLINE chunk_header header_of(const armnb_scaled_product *layer) {
    return layer->has_zero_points ? SCALES_AND_ZERO_POINTS : layer->has_half_scales ? HALF_SCALES : FLOAT_SCALES;
}

INLINE size_t header_size(size_t columns, chunk_header header) {
    return columns * (header == HALF_SCALES ? sizeof(uint16_t) : sizeof(float) + (header == SCALES_AND_ZERO_POINTS));
}

INLINE size_t packed_chunk_size(size_t columns, chunk_header header) {
    return header_size(columns, header) + columns * CHUNK_TERMS / 2;
}

INLINE vf32 load_scales(const char *chunk, size_t column, const chunk_header header) {
    if (header != HALF_SCALES) return vf32_load((const float *)chunk + column);
    vu16 halves;
    memcpy(&halves, (const uint16_t *)chunk + column, sizeof halves);
    return vf32_from_f16(halves);
}

INLINE void add_chunk(vf32 *totals, const scaled_panel *panel, size_t row, size_t chunk, integer_loop loop,
                      const int rows, const int vectors, const chunk_header header) {
    const rounded_rows *rounded = panel->input;
    const size_t columns = (size_t)vectors * LANES, chunk_size = packed_chunk_size(columns, header);
    const char *weights = panel->weights + chunk * chunk_size;
    const uint8_t *zero_points = (const uint8_t *)weights + columns * sizeof(float);
    const void *input[MAX_TILE_ROWS];
    vi32 sums[MAX_TILE_VECTORS];
    UNROLL for (size_t line = 0; line < chunk_size; line += CACHE_LINE) read_ahead(weights + line, rows);
    UNROLL for (int r = 0; r < rows; r++) input[r] =
        rounded->values + (row + r) * rounded->row_size + chunk * CHUNK_TERMS;
    UNROLL for (int i = 0; i < rows * vectors; i++) sums[i] = vi32_splat(0);

    loop(sums, input, weights + header_size(columns, header), CHUNK_TERMS, rows, vectors, vectors);

    UNROLL for (int i = 0; i < rows * vectors; i++) {
        const chunk_facts *own = &rounded->chunks[(row + i / vectors) * rounded->chunk_count + chunk];
        const size_t column = (size_t)(i % vectors) * LANES;
        sums[i] += header == SCALES_AND_ZERO_POINTS ? vi32_load_u8(zero_points + column) * own->offset
                                                    : vi32_splat(own->offset);
        totals[i] = vf32_fma(vf32_from_i32(sums[i]), load_scales(weights, column, header) * own->scale, totals[i]);
    }
}

// One tile in each of `streams` panels.
INLINE void sum_chunks(const scaled_panel *panels, size_t row, integer_loop loop, const int streams, const int rows,
                       const int vectors, const chunk_header header) {
    const armnb_scaled_product *layer = panels->layer;
    const int tile = rows * vectors;
    vf32 totals[MAX_TILE_VECTORS];
    UNROLL for (int i = 0; i < streams * tile; i++) {
        const row_facts *facts = &panels->input->rows[row + i % tile / vectors];
        const size_t column = panels[i / tile].column + i % vectors * LANES;
        totals[i] = vf32_splat(0);
        if (layer->rounding != ARMNB_BY_BLOCK)
            totals[i] =
                vf32_load((const float *)layer->column_sums + column) * ((float)-facts->zero_point * facts->scale);
        if (rows == 1) __builtin_prefetch((const float *)layer->product.bias + column);
    }
    for (size_t chunk = 0; chunk < panels->input->chunk_count; chunk++) {
        UNROLL for (int s = 0; s < streams; s++)
            add_chunk(totals + s * tile, panels + s, row, chunk, loop, rows, vectors, header);
    }
    // Storing a ragged vector may call memcpy. If the totals had to outlive that call, the compiler would keep them on
    // the stack during the whole loop above. So they move to memory here, once.
    vf32 copies[MAX_TILE_VECTORS], *results = copies;
    UNROLL for (int i = 0; i < streams * tile; i++) copies[i] = totals[i];
    if (streams > 1) OPAQUE(results);
    UNROLL for (int s = 0; s < streams; s++) store_tile(panels + s, row, results + s * tile, rows, vectors);
}

INLINE void tiles_of_nibbles(const scaled_panel *panels, size_t row, integer_loop loop, const int streams,
                             const int rows, const int vectors) {
    switch (header_of(panels->layer)) {
        case FLOAT_SCALES: sum_chunks(panels, row, loop, streams, rows, vectors, FLOAT_SCALES); break;
        case HALF_SCALES: sum_chunks(panels, row, loop, streams, rows, vectors, HALF_SCALES); break;
        default: sum_chunks(panels, row, loop, streams, rows, vectors, SCALES_AND_ZERO_POINTS); break;
    }
}

INLINE void scaled_tile(const scaled_panel *panel, size_t row, integer_loop loop, const int bits, const int rows,
                        const int vectors) {
    if (bits == 4) {
        tiles_of_nibbles(panel, row, loop, 1, rows, vectors);
    } else {
        tile_of_bytes(panel, row, loop, rows, vectors);
    }
}

// Every height of tile is compiled by itself: the switch turns a count into a constant.
INLINE void scaled_tiles(const scaled_panel *panel, integer_loop loop, const int bits, const int rows,
                         const int vectors) {
    size_t row = 0;
    for (; row + rows <= panel->rows; row += rows) scaled_tile(panel, row, loop, bits, rows, vectors);
#define SHORTER(n)                                                     \
    case n:                                                            \
        if (n < rows) scaled_tile(panel, row, loop, bits, n, vectors); \
        break;
    switch (panel->rows - row) { SHORTER(1) SHORTER(2) SHORTER(3) SHORTER(4) SHORTER(5) }
}

// ---- The whole product ----

typedef void panel_function(const scaled_panel *panels);

static __attribute__((unused)) void scaled_product(armnb_work *work, size_t begin, size_t end, panel_function *multiply,
                                                   panel_function *multiply_row) {
    const armnb_scaled_product *layer = work->params;
    const armnb_convolution *product = &layer->product;
    const armnb_kernel *kernel = product->gemm;
    const size_t depth = layer->depth, width = kernel->columns;
    const size_t pixels = layer->rounding == ARMNB_BY_IMAGE ? product->y.count * product->x.count : 1;
    const share own = share_of(product, product->batch * pixels, begin, end);
    const size_t panel_size = layer->bits == 4 ? chunks_in_a_row(layer) * packed_chunk_size(width, header_of(layer))
                                               : round_up(depth, CHUNK_TERMS) * width;
    const size_t count = own.panels.end - own.panels.begin;
    if (product->batch * pixels == 1) {  // the first weights of each stream arrive while the row is rounded
        for (size_t stream = 0; stream < STREAMS; stream++) {
            const char *first =
                (const char *)product->weights + (own.panels.begin + count / STREAMS * stream) * panel_size;
            for (size_t at = 0; at < ROW_LEAD; at += CACHE_LINE) __builtin_prefetch(first + at);
        }
    }
    const float *input = work->inputs[0], *residual = work->inputs[1];
    encoding of_tensor = {0};
    if (layer->rounding == ARMNB_BY_TENSOR) of_tensor = covering(find_extremes(input, product->batch * depth));

    const rounded_rows rounded = lay_out_rows(layer, work->scratch);
    for (size_t row = own.rows.begin, rows; row < own.rows.end; row += rows) {
        rows = min_size(product->block_rows, own.rows.end - row);
        if (layer->rounding == ARMNB_BY_IMAGE) {
            const encoding *of_images = work->inputs[2];
            rows = min_size(rows, pixels - row % pixels);
            pack_rounded_windows(layer, &rounded, work->inputs[0], row, rows, of_images[row / pixels]);
        } else {
            round_rows(layer, &rounded, input + row * product->in_stride, rows, of_tensor);
        }
        // For one row, the panels are dealt out to the streams in long runs. Those that are left over go alone.
        const size_t run = rows == 1 ? count / STREAMS : 0;
        scaled_panel panels[STREAMS];
        for (size_t turn = 0; turn < count; turn++) {
            const bool is_streamed = turn < run * STREAMS;
            const size_t stream = is_streamed ? turn % STREAMS : 0;
            const size_t number = own.panels.begin + (is_streamed ? stream * run + turn / STREAMS : turn);
            const size_t corner = row * product->out_stride + number * width;
            panels[stream] = (scaled_panel){.layer = layer,
                                            .input = &rounded,
                                            .weights = (const char *)product->weights + number * panel_size,
                                            .rows = rows,
                                            .column = number * width,
                                            .output = (float *)work->output + corner,
                                            .residual = residual ? residual + corner : NULL};
            if (!is_streamed) multiply(panels);
            if (stream == STREAMS - 1) multiply_row(panels);
        }
        const range channels = {own.panels.begin * width, min_size(own.panels.end * width, product->out_channels)};
        finish_pixels(work, row, rows, channels, product->out_stride);
    }
}

// SCALED defines a kernel's functions, and SCALED_KERNEL its row in the table.
#define SCALED(function, loop, bits, tile_rows, tile_vectors)                                  \
    enum { function##_ROWS = tile_rows, function##_COLUMNS = tile_vectors * LANES };           \
    static __attribute__((noinline)) void function(const scaled_panel *panel) {                \
        scaled_tiles(panel, loop, bits, tile_rows, tile_vectors);                              \
    }                                                                                          \
    static __attribute__((noinline)) void function##_for_one_row(const scaled_panel *panels) { \
        bits == 4 ? tiles_of_nibbles(panels, 0, loop, STREAMS, 1, tile_vectors)                \
                  : row_of_bytes(panels, loop, tile_vectors);                                  \
    }                                                                                          \
    static void run_##function(armnb_work *work, size_t begin, size_t end) {                   \
        scaled_product(work, begin, end, function, function##_for_one_row);                    \
    }
#define SCALED_KERNEL(operation, function, terms, input_type)                                                         \
    KERNEL(operation, #function, .run = run_##function, .scratch_size = scaled_scratch_size, .rows = function##_ROWS, \
           .columns = function##_COLUMNS, .group = terms, .input_size = sizeof(input_type), .weight_size = 1,         \
           .unsigned_input = (input_type) - 1 > 0)
