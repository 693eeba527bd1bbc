// Sum, Mean, Max and Min of 8-bit tensors, over the middle axis of [outer, length, inner].
//
// The loops are plain C, which the compiler turns into vectors. They see every byte as unsigned: with its top bit
// flipped, an int8 keeps its order, and with all bits flipped, the smallest byte is the largest.
#include "vector.h"

enum { COLUMNS = 256 };

typedef enum { SUM, LARGEST, SMALLEST } operation;

INLINE uint8_t flip_for(const armnb_reduction *layer, const operation op) {
    return (layer->input.type == ARMNB_INT8 ? 0x80 : 0) ^ (op == SMALLEST ? 0xFF : 0);
}

INLINE uint32_t combine(uint32_t a, uint32_t b, const operation op) { return op == SUM ? a + b : a > b ? a : b; }

INLINE uint32_t reduce_row(const uint8_t *row, size_t length, uint8_t flip, const operation op) {
    uint32_t sum = 0;
    uint8_t largest = 0;
    for (size_t i = 0; i < length; i++) {
        const uint8_t x = row[i] ^ flip;
        if (op == SUM) sum += x;
        if (op != SUM) largest = x > largest ? x : largest;
    }
    return op == SUM ? sum : largest;
}

// Reduces the first `width` columns of a [length, inner] matrix.
INLINE void reduce_columns(uint32_t *restrict totals, const uint8_t *restrict from, const armnb_reduction *layer,
                           size_t width, uint8_t flip, const operation op) {
    // Several short rows lie in memory like one long row, which fills the vectors better.
    const size_t joined = width == layer->inner ? min_size(COLUMNS / width, layer->length) : 1;
    const size_t length = layer->length, inner = layer->inner;
    uint8_t largest[COLUMNS] = {0};
    memset(totals, 0, joined * width * sizeof *totals);
    for (size_t row = 0; row < length; row += joined, from += joined * inner) {
        const size_t count = min_size(joined, length - row) * width;
        for (size_t i = 0; i < count; i++) {
            const uint8_t x = from[i] ^ flip;
            if (op == SUM) totals[i] += x;
            if (op != SUM) largest[i] = x > largest[i] ? x : largest[i];
        }
    }
    for (size_t i = 0; op != SUM && i < joined * width; i++) totals[i] = largest[i];
    for (size_t i = joined * width; i-- > width;) totals[i - width] = combine(totals[i - width], totals[i], op);
}

// `totals` has room to be filled up to whole vectors of bytes.
INLINE void store_totals(uint8_t *restrict to, uint32_t *restrict totals, size_t count, const armnb_reduction *layer,
                         const operation op) {
    const armnb_format format = layer->output;
    const int32_t zero = layer->input.zero_point + (layer->input.type == ARMNB_INT8 ? 128 : 0);
    const float factor = layer->input.scale / format.scale / (float)layer->divisor;
    if (op != SUM && factor == 1 && format.type == layer->input.type && format.zero_point == layer->input.zero_point) {
        const uint8_t flip = flip_for(layer, op);
        for (size_t i = 0; i < count; i++) to[i] = (uint8_t)totals[i] ^ flip;
        return;
    }
    memset(totals + count, 0, (round_up(count, sizeof(vu8)) - count) * sizeof *totals);
    for (size_t i = 0; i < count; i += sizeof(vu8)) {
        vf32 steps[4];
        UNROLL for (size_t v = 0; v < 4; v++) {
            const vi32 x = vi32_load((const int32_t *)totals + i + v * LANES);
            steps[v] = vf32_from_i32(op == SUM       ? x - zero * (int32_t)layer->length
                                     : op == LARGEST ? x - zero
                                                     : 255 - x - zero) *
                       factor;
        }
        store_part(to + i, vu8_from_steps(steps, &format), count - i);
    }
}

INLINE void reduce(armnb_work *work, size_t begin, size_t end, const operation op) {
    const armnb_reduction *layer = work->params;
    const size_t length = layer->length, inner = layer->inner, blocks = divide_up(inner, COLUMNS);
    const uint8_t *input = work->inputs[0], flip = flip_for(layer, op);
    uint32_t totals[COLUMNS];
    for (; inner == 1 && begin < end; begin += COLUMNS) {
        const size_t count = min_size(COLUMNS, end - begin);
        for (size_t i = 0; i < count; i++) totals[i] = reduce_row(input + (begin + i) * length, length, flip, op);
        store_totals((uint8_t *)work->output + begin, totals, count, layer, op);
    }
    for (size_t item = begin; item < end; item++) {
        const size_t outer = item / blocks, column = item % blocks * COLUMNS, width = min_size(COLUMNS, inner - column);
        reduce_columns(totals, input + outer * length * inner + column, layer, width, flip, op);
        store_totals((uint8_t *)work->output + outer * inner + column, totals, width, layer, op);
    }
}

static void sum(armnb_work *work, size_t begin, size_t end) { reduce(work, begin, end, SUM); }
static void largest(armnb_work *work, size_t begin, size_t end) { reduce(work, begin, end, LARGEST); }
static void smallest(armnb_work *work, size_t begin, size_t end) { reduce(work, begin, end, SMALLEST); }

KERNEL_TABLE(byte_reduction) = {
    KERNEL("byte_reduce_Sum", "sum_of_bytes", .run = sum, .columns = COLUMNS),
    KERNEL("byte_reduce_Max", "max_of_bytes", .run = largest, .columns = COLUMNS),
    KERNEL("byte_reduce_Min", "min_of_bytes", .run = smallest, .columns = COLUMNS),
    END_OF_TABLE,
};
