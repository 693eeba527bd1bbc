// Layers in which each number follows from those before it: running sums, and random numbers.
#include "vector.h"

enum { SHORTEST_ROW = 4 };

// Each row is added to the row before. Very short rows go column by column instead, with the total in a register.
// Integers are added as unsigned ones, which wrap around as numpy's do.
#define RUNNING_SUMS(function, type)                                                                           \
    static void function(const armnb_cumulative *layer, const type *from, type *restrict to) {                 \
        const ptrdiff_t inner = (ptrdiff_t)layer->inner, next = layer->reverse ? -inner : inner;               \
        const ptrdiff_t first = layer->reverse ? (ptrdiff_t)(layer->length - 1) * inner : 0;                   \
        const ptrdiff_t lag = layer->exclusive ? next : 0, end = first + (ptrdiff_t)layer->length * next;      \
        for (ptrdiff_t i = first; i < first + inner; i++) to[i] = lag ? 0 : from[i];                           \
        for (ptrdiff_t i = 0; i < inner && inner < SHORTEST_ROW; i++) {                                        \
            type total = to[first + i];                                                                        \
            for (ptrdiff_t at = first + next; at != end; at += next) to[at + i] = total += from[at + i - lag]; \
        }                                                                                                      \
        for (ptrdiff_t row = first + next; row != end && inner >= SHORTEST_ROW; row += next) {                 \
            for (ptrdiff_t i = row; i < row + inner; i++) to[i] = to[i - next] + from[i - lag];                \
        }                                                                                                      \
    }

RUNNING_SUMS(sums_of_floats, float)
RUNNING_SUMS(sums_of_int32, uint32_t)
RUNNING_SUMS(sums_of_int64, uint64_t)

static void cumulative_sum(armnb_work *work, size_t begin, size_t end) {
    const armnb_cumulative *layer = work->params;
    const size_t size = layer->length * layer->inner * (layer->type == ARMNB_INT64 ? 8 : 4);
    for (size_t outer = begin; size > 0 && outer < end; outer++) {
        const void *from = (const char *)work->inputs[0] + outer * size;
        void *to = (char *)work->output + outer * size;
        switch (layer->type) {
            case ARMNB_FLOAT32: sums_of_floats(layer, from, to); break;
            case ARMNB_INT32: sums_of_int32(layer, from, to); break;
            default: sums_of_int64(layer, from, to); break;
        }
    }
}

// Returns output number `position`, counted from 1, of the generator SplitMix64.
INLINE uint64_t split_mix(uint64_t state, uint64_t position) {
    uint64_t z = state + position * 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
}

// armnb/backends/reference/noise.py defines these numbers.
static void random_numbers(armnb_work *work, size_t begin, size_t end) {
    const armnb_random *layer = work->params;
    const double full_turn = 6.283185307179586;
    float *output = work->output;
    uint64_t state = layer->seed;
    for (size_t i = 0; i < layer->key_count; i++) {
        state = split_mix(state, 1) ^ (uint64_t)load_index(work->inputs[0], i, layer->key_size);
    }
    for (size_t i = begin; i < end; i++) {
        if (layer->is_normal) {
            const double radius = (double)(split_mix(state, 2 * i + 1) >> 11) * 0x1p-53;
            const double turn = (double)(split_mix(state, 2 * i + 2) >> 11) * 0x1p-53;
            output[i] = (float)(sqrt(-2 * log1p(-radius)) * cos(full_turn * turn));
        } else {
            output[i] = (float)(split_mix(state, i + 1) >> 40) * 0x1p-24f;
        }
    }
}

KERNEL_TABLE(sequences) = {
    KERNEL("cumulative_sum", "cumulative_sum", .run = cumulative_sum),
    KERNEL("random", "random", .run = random_numbers),
    END_OF_TABLE,
};
