// The left operand of a product with quantized weights: a block of rows that are rounded to 8 bits. scaled.h has the
// product itself.
#pragma once
#include "packing.h"
#include "rounding.h"

enum { CHUNK_TERMS = 32 };

// What a tile has to know about one chunk of one row, besides the chunk's bytes.
typedef struct {
    float scale;
    int32_t offset;  // minus the sum of its bytes, times the weights' zero point if they all have the same
} chunk_facts;

// What a tile has to know about a whole row: the scale, the zero point and the sum of its stored values.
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

INLINE int32_t sum_of_bytes(const uint8_t *bytes, size_t count, const bool is_unsigned) {
    int32_t sum = 0;
    for (size_t i = 0; i < count; i++) sum += is_unsigned ? bytes[i] : (int8_t)bytes[i];
    return sum;
}

// A kernel takes unsigned bytes, signed bytes, or 16-bit steps, from which the zero point is already taken.
static inline void round_for_bytes(const armnb_scaled_product *layer, const rounded_rows *to, size_t row,
                                   const float *from, encoding code) {
    const armnb_kernel *kernel = layer->product.gemm;
    const size_t depth = layer->depth;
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
    for (size_t first = 0; first < layer->depth; first += layer->block_size) {
        const size_t count = min_size(layer->block_size, layer->depth - first);
        if (!by_block) {
            round_in_range(bytes, from + first, count, code, 128);
        } else if (count ==
                   CHUNK_TERMS) {  // both branches make the same call, but this one has the count as a constant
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

static inline void round_rows(const armnb_scaled_product *layer, const rounded_rows *to, const float *from,
                              size_t count, encoding of_tensor) {
    const size_t depth = layer->depth;
    for (size_t row = 0; row < count; row++, from += layer->product.in_stride) {
        const encoding code = layer->rounding == ARMNB_BY_ROW ? covering(find_extremes(from, depth)) : of_tensor;
        (layer->bits == 4 ? round_for_nibbles : round_for_bytes)(layer, to, row, from, code);
    }
}

// Packs the windows of `count` output pixels of one image. An earlier step has rounded the images to unsigned bytes.
static inline void pack_rounded_windows(const armnb_scaled_product *layer, const rounded_rows *to, const char *images,
                                        size_t pixel, size_t count, encoding code) {
    const armnb_convolution *product = &layer->product;
    const bool widens = product->gemm->input_size == sizeof(int16_t);
    const int32_t shift = widens || product->gemm->unsigned_input ? 0 : 128;
    const packer packer = {
        .input = images,
        .input_end = images + product->batch * product->y.size * product->x.size * product->in_stride,
        .row_size = to->row_size,
        .flip = (uint8_t)shift,
        .zero = (int16_t)(code.zero_point - shift),
    };
    if (widens) {
        pack_windows(to->values, product, pixel, count, packer, WIDE);
    } else {
        pack_windows(to->values, product, pixel, count, packer, NARROW);
    }
    for (size_t row = 0; row < count; row++) to->rows[row] = (row_facts){code.scale, widens ? 0 : packer.zero, 0};
}
