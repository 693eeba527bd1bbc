// Layers in which each number follows from those before it: running sums, and random numbers.
#include "vector.h"

// Integers are added as unsigned ones, which wrap around as numpy's do.
#define RUNNING_SUMS(type)                                                                  \
    for (size_t step = 0; step < layer->length; step++) {                                   \
        const size_t position = layer->reverse ? layer->length - 1 - step : step;           \
        const type *from = (const type *)work->inputs[0] + first + position * layer->inner; \
        type *to = (type *)work->output + first + position * layer->inner;                  \
        for (ptrdiff_t i = 0; i < (ptrdiff_t)layer->inner; i++) {                           \
            if (step == 0) {                                                                \
                to[i] = layer->exclusive ? 0 : from[i];                                     \
            } else {                                                                        \
                to[i] = to[i + back] + from[layer->exclusive ? i + back : i];               \
            }                                                                               \
        }                                                                                   \
    }

static void cumulative_sum(armnb_work *work, size_t begin, size_t end) {
    const armnb_cumulative *layer = work->params;
    const ptrdiff_t back = layer->reverse ? (ptrdiff_t)layer->inner : -(ptrdiff_t)layer->inner;
    for (size_t outer = begin; outer < end; outer++) {
        const size_t first = outer * layer->length * layer->inner;
        switch (layer->element_size) {
            case sizeof(uint32_t): RUNNING_SUMS(uint32_t) break;
            default: RUNNING_SUMS(uint64_t) break;
        }
    }
}

// Output number `position`, counted from 1, of the generator SplitMix64.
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
