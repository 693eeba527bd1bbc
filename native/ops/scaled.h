// Float rows times 8-bit or 4-bit weights, in integers: all of it but the innermost loop.
//
// The rows are rounded to 8 bits, a block of rows at a time. The integer sums are exact, and become floats by the
// scales of the inputs and of the weights. One packing of the weights serves any number of rows. With one row, as in
// a decoder, each weight is used once, and the time is that of reading the weights from memory.
//
// 8-bit weights have one scale for each channel, and are packed as a convolution's are, filled up to whole chunks.
//
// 4-bit weights have a scale for each block, and each block is filled up to whole chunks of 32 terms. For each chunk a
// panel holds its columns' scales, then any zero points, then [32 / (2 * group)][columns][group] bytes. The low halves
// of those bytes are one group of terms, and the high halves are the next.
//
// An instruction set's gemm.c writes the loop that adds up one tile, and makes kernels of it with SCALED.
#pragma once
#include "gemm.h"
#include "rounding.h"

enum { CHUNK_TERMS = 32, CACHE_LINE = 64 };

// A core reads several streams from memory faster than one. So a single row goes down this many panels side by side.
enum { STREAMS = 4 };

// Asks for the weights that a tile needs soon. Call it once for each cache line of weights.
INLINE void read_ahead(const void *weights, const int rows) {
    __builtin_prefetch((const char *)weights + (rows == 1 ? 640 : 2048));
}

// What a tile needs of one chunk of one row, beside its bytes.
typedef struct {
    float scale;
    int32_t offset;  // minus the sum of its bytes, times the weights' zero point if they all have the same
} chunk_facts;

// The same for a whole row. `zero_point` is that of its stored values, and `sum` their sum.
typedef struct {
    float scale;
    int32_t zero_point, sum;
} row_facts;

// A block of rounded rows, in a thread's scratch memory.
typedef struct {
    char *values;
    row_facts *rows;
    chunk_facts *chunks;
    size_t row_size, chunk_count;  // of one row, in bytes and in chunks
} rounded_rows;

INLINE size_t chunks_in_a_block(const armnb_scaled_product *layer) { return divide_up(layer->block_size, CHUNK_TERMS); }

INLINE size_t chunks_in_a_row(const armnb_scaled_product *layer) { return layer->blocks * chunks_in_a_block(layer); }

// A row has room for its bytes, and before those for the wider values that some kernels take.
INLINE size_t rounded_row_size(const armnb_scaled_product *layer) {
    return round_up(chunks_in_a_row(layer) * CHUNK_TERMS * layer->product.gemm->input_size + ROUNDED_AT_ONCE, 64);
}

static __attribute__((unused)) size_t scaled_scratch_size(const void *params) {
    const armnb_scaled_product *layer = params;
    const size_t facts = sizeof(row_facts) + chunks_in_a_row(layer) * sizeof(chunk_facts);
    return (layer->product.block_rows + 1) * (rounded_row_size(layer) + facts);
}

INLINE rounded_rows lay_out_rows(const armnb_scaled_product *layer, char *scratch) {
    const size_t count = layer->product.block_rows + 1, row_size = rounded_row_size(layer);
    row_facts *rows = (row_facts *)(scratch + count * row_size);
    return (rounded_rows){scratch, rows, (chunk_facts *)(rows + count), row_size, chunks_in_a_row(layer)};
}

// ---- Rounding ----

INLINE int32_t sum_of_bytes(const uint8_t *bytes, size_t count, const bool is_unsigned) {
    int32_t sum = 0;
    for (size_t i = 0; i < count; i++) sum += is_unsigned ? bytes[i] : (int8_t)bytes[i];
    return sum;
}

// A kernel takes unsigned bytes, signed bytes, or 16-bit steps, from which the zero point is already taken.
static inline void round_for_bytes(const armnb_scaled_product *layer, const rounded_rows *to, size_t row,
                                   const float *from, encoding code) {
    const armnb_kernel *kernel = layer->product.gemm;
    const size_t depth = layer->product.in_channels;
    const bool widens = kernel->input_size == sizeof(int16_t), is_unsigned = widens || kernel->unsigned_input;
    const int32_t shift = is_unsigned ? 0 : 128;
    uint8_t *bytes = (uint8_t *)to->values + (widens ? layer->product.block_rows : row) * to->row_size;
    round_in_range(bytes, from, depth, code, shift);

    row_facts facts = {code.scale, code.zero_point - shift, 0};
    if (layer->has_zero_points)
        facts.sum = is_unsigned ? sum_of_bytes(bytes, depth, true) : sum_of_bytes(bytes, depth, false);
    if (widens) {
        int16_t *restrict steps = (int16_t *)(to->values + row * to->row_size);
        for (size_t k = 0; k < depth; k++) steps[k] = (int16_t)(bytes[k] - code.zero_point);
        facts = (row_facts){code.scale, 0, facts.sum - code.zero_point * (int32_t)depth};
    }
    to->rows[row] = facts;
}

static inline void round_for_nibbles(const armnb_scaled_product *layer, const rounded_rows *to, size_t row,
                                     const float *from, encoding code) {
    const bool by_block = layer->rounding == ARMNB_BY_BLOCK;
    const int32_t times = layer->has_zero_points ? 1 : layer->zero_point;
    const size_t chunks = chunks_in_a_block(layer);
    uint8_t *bytes = (uint8_t *)to->values + row * to->row_size;
    chunk_facts *facts = to->chunks + row * to->chunk_count;
    to->rows[row] = by_block ? (row_facts){0} : (row_facts){code.scale, code.zero_point - 128, 0};
    for (size_t first = 0; first < layer->product.in_channels; first += layer->block_size) {
        const size_t count = min_size(layer->block_size, layer->product.in_channels - first);
        if (!by_block) {
            round_in_range(bytes, from + first, count, code, 128);
        } else if (count == CHUNK_TERMS) {  // the same call twice, so that this one has the count as a constant
            code.scale = round_symmetrically(bytes, from + first, CHUNK_TERMS);
        } else {
            code.scale = round_symmetrically(bytes, from + first, count);
        }
        if (count < chunks * CHUNK_TERMS) memset(bytes + count, 0, chunks * CHUNK_TERMS - count);
        for (size_t chunk = 0; chunk < chunks; chunk++, bytes += CHUNK_TERMS) {
            *facts++ = (chunk_facts){code.scale, -times * sum_of_bytes(bytes, CHUNK_TERMS, false)};
        }
    }
}

// ---- Tiles ----

// One panel of weights, and where its results go.
typedef struct {
    const armnb_scaled_product *layer;
    const rounded_rows *input;
    const char *weights;
    size_t rows, column;
    float *output;  // this and `residual` point at the block's first row and the panel's first channel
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
    loop(sums, input, panel->weights, panel->layer->product.in_channels, rows, vectors, vectors);
    finish_bytes(sums, panel, row, rows, vectors);
}

INLINE void row_of_bytes(const scaled_panel panels[STREAMS], integer_loop loop, const int vectors) {
    const armnb_convolution *product = &panels->layer->product;
    const size_t depth = product->in_channels, input_size = product->gemm->input_size;
    vi32 sums[MAX_TILE_VECTORS];
    UNROLL for (int i = 0; i < STREAMS * vectors; i++) sums[i] = vi32_splat(0);
    for (size_t k = 0; k < depth; k += CHUNK_TERMS) {
        const void *input[MAX_TILE_ROWS] = {panels->input->values + k * input_size};
        UNROLL for (int s = 0; s < STREAMS; s++)
            loop(sums + s * vectors, input, panels[s].weights + k * vectors * LANES, CHUNK_TERMS, 1, vectors, vectors);
    }
    UNROLL for (int s = 0; s < STREAMS; s++) finish_bytes(sums + s * vectors, panels + s, 0, 1, vectors);
}

INLINE size_t packed_chunk_size(size_t columns, bool has_zero_points) {
    return columns * (sizeof(float) + has_zero_points + CHUNK_TERMS / 2);
}

INLINE void add_chunk(vf32 *totals, const scaled_panel *panel, size_t row, size_t chunk, integer_loop loop,
                      const int rows, const int vectors, const bool has_zero_points) {
    const rounded_rows *rounded = panel->input;
    const size_t columns = (size_t)vectors * LANES, chunk_size = packed_chunk_size(columns, has_zero_points);
    const char *weights = panel->weights + chunk * chunk_size;
    const uint8_t *zero_points = (const uint8_t *)weights + columns * sizeof(float);
    const void *input[MAX_TILE_ROWS];
    vi32 sums[MAX_TILE_VECTORS];
    UNROLL for (size_t line = 0; line < chunk_size; line += CACHE_LINE) read_ahead(weights + line, rows);
    UNROLL for (int r = 0; r < rows; r++) input[r] =
        rounded->values + (row + r) * rounded->row_size + chunk * CHUNK_TERMS;
    UNROLL for (int i = 0; i < rows * vectors; i++) sums[i] = vi32_splat(0);

    loop(sums, input, zero_points + has_zero_points * columns, CHUNK_TERMS, rows, vectors, vectors);

    UNROLL for (int i = 0; i < rows * vectors; i++) {
        const chunk_facts *own = &rounded->chunks[(row + i / vectors) * rounded->chunk_count + chunk];
        const size_t column = (size_t)(i % vectors) * LANES;
        sums[i] += has_zero_points ? vi32_load_u8(zero_points + column) * own->offset : vi32_splat(own->offset);
        const vf32 scale = vf32_load((const float *)weights + column) * own->scale;
        totals[i] = vf32_fma(vf32_from_i32(sums[i]), scale, totals[i]);
    }
}

// One tile in each of `streams` panels.
INLINE void sum_chunks(const scaled_panel *panels, size_t row, integer_loop loop, const int streams, const int rows,
                       const int vectors, const bool has_zero_points) {
    const int tile = rows * vectors;
    vf32 totals[MAX_TILE_VECTORS];
    UNROLL for (int i = 0; i < streams * tile; i++) {
        const row_facts *facts = &panels->input->rows[row + i % tile / vectors];
        const float *real_sums =
            (const float *)panels->layer->column_sums + panels[i / tile].column + i % vectors * LANES;
        totals[i] = vf32_load(real_sums) * ((float)-facts->zero_point * facts->scale);
    }
    for (size_t chunk = 0; chunk < panels->input->chunk_count; chunk++) {
        UNROLL for (int s = 0; s < streams; s++)
            add_chunk(totals + s * tile, panels + s, row, chunk, loop, rows, vectors, has_zero_points);
    }
    UNROLL for (int s = 0; s < streams; s++) store_tile(panels + s, row, totals + s * tile, rows, vectors);
}

INLINE void tiles_of_nibbles(const scaled_panel *panels, size_t row, integer_loop loop, const int streams,
                             const int rows, const int vectors) {
    if (panels->layer->has_zero_points) {
        sum_chunks(panels, row, loop, streams, rows, vectors, true);
    } else {
        sum_chunks(panels, row, loop, streams, rows, vectors, false);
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

static inline void round_rows(const armnb_scaled_product *layer, const rounded_rows *to, const float *from,
                              size_t count, encoding of_tensor) {
    const size_t depth = layer->product.in_channels;
    for (size_t row = 0; row < count; row++, from += depth) {
        const encoding code = layer->rounding == ARMNB_BY_ROW ? covering(find_extremes(from, depth)) : of_tensor;
        (layer->bits == 4 ? round_for_nibbles : round_for_bytes)(layer, to, row, from, code);
    }
}

typedef void panel_function(const scaled_panel *panels);

static __attribute__((unused)) void scaled_product(armnb_work *work, size_t begin, size_t end, panel_function *multiply,
                                                   panel_function *multiply_row) {
    const armnb_scaled_product *layer = work->params;
    const armnb_convolution *product = &layer->product;
    const armnb_kernel *kernel = product->gemm;
    const size_t depth = product->in_channels, width = kernel->columns;
    const share own = share_of(product, product->batch, begin, end);
    const size_t panel_size = layer->bits == 4
                                  ? chunks_in_a_row(layer) * packed_chunk_size(width, layer->has_zero_points)
                                  : round_up(depth, CHUNK_TERMS) * width;
    const float *input = work->inputs[0], *residual = work->inputs[1];
    encoding of_tensor = {0};
    if (layer->rounding == ARMNB_BY_TENSOR) of_tensor = covering(find_extremes(input, product->batch * depth));

    const rounded_rows rounded = lay_out_rows(layer, work->scratch);
    for (size_t row = own.rows.begin, rows; row < own.rows.end; row += rows) {
        rows = min_size(product->block_rows, own.rows.end - row);
        round_rows(layer, &rounded, input + row * depth, rows, of_tensor);
        // For one row, the panels are dealt out to the streams in long runs. Those that are left over go alone.
        const size_t count = own.panels.end - own.panels.begin, run = rows == 1 ? count / STREAMS : 0;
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
