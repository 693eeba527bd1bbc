// Sum, Mean, Max, Min and Prod, over the middle axis of [outer, length, inner].
#include "vector.h"

typedef enum { SUM, PRODUCT, LARGEST, SMALLEST } operation;

// Four vectors are reduced side by side, since each is one long chain of dependent operations. A chain starts anew
// for each block, which keeps the rounding error of a long axis small.
enum { CHAINS = 4, COLUMNS = CHAINS * LANES, BLOCK = 128 };

INLINE vf32 neutral(const operation op) {
    return vf32_splat(op == SUM ? 0 : op == PRODUCT ? 1 : op == LARGEST ? -INFINITY : INFINITY);
}

INLINE vf32 combine(vf32 a, vf32 b, const operation op) {
    return op == SUM ? a + b : op == PRODUCT ? a * b : op == LARGEST ? vf32_max(a, b) : vf32_min(a, b);
}

// Reduces `count` rows, `stride` apart, of `width` floats each. Lanes past the width hold nothing of use.
INLINE void reduce_rows(vf32 totals[CHAINS], const float *from, size_t count, size_t stride, size_t width,
                        const operation op) {
    UNROLL for (int c = 0; c < CHAINS; c++) totals[c] = neutral(op);
    for (size_t first = 0; first < count; first += BLOCK) {
        vf32 parts[CHAINS];
        UNROLL for (int c = 0; c < CHAINS; c++) parts[c] = neutral(op);
        for (size_t row = first; row < min_size(first + BLOCK, count); row++) {
            UNROLL for (size_t c = 0; c < CHAINS; c++) {
                if (c * LANES >= width) continue;
                const vf32 x = load_elements(from + row * stride + c * LANES, width - c * LANES, ARMNB_FLOAT32, 0);
                parts[c] = combine(parts[c], x, op);
            }
        }
        UNROLL for (int c = 0; c < CHAINS; c++) totals[c] = combine(totals[c], parts[c], op);
    }
}

// Reduces the last axis. It first treats the values as rows of COLUMNS, and then combines the COLUMNS totals.
INLINE float reduce_last_axis(const float *from, size_t length, const operation op) {
    vf32 totals[CHAINS];
    reduce_rows(totals, from, length / COLUMNS, COLUMNS, COLUMNS, op);
    vf32 lanes = combine(combine(totals[0], totals[1], op), combine(totals[2], totals[3], op), op);
    for (size_t i = length - length % COLUMNS; i < length; i += LANES) {
        const vf32 x = load_elements(from + i, length - i, ARMNB_FLOAT32, 0);
        lanes = combine(lanes, vf32_select(first_lanes(length - i), x, neutral(op)), op);
    }
    vf32 total = lanes;
    for (size_t lane = 1; lane < min_size(length, LANES); lane++) total = combine(total, vf32_splat(lanes[lane]), op);
    return total[0];
}

INLINE void reduce(armnb_work *work, size_t begin, size_t end, const operation op) {
    const armnb_reduction layer = *(const armnb_reduction *)work->params;
    const float *input = work->inputs[0];
    float *output = work->output;
    if (layer.inner == 1) {
        for (size_t i = begin; i < end; i++)
            output[i] = reduce_last_axis(input + i * layer.length, layer.length, op) / (float)layer.divisor;
        return;
    }
    const size_t blocks = divide_up(layer.inner, COLUMNS);
    for (size_t item = begin; item < end; item++) {
        const size_t outer = item / blocks, column = item % blocks * COLUMNS;
        const size_t width = min_size(COLUMNS, layer.inner - column);
        const float *from = input + outer * layer.length * layer.inner + column;
        vf32 totals[CHAINS];
        if (width == COLUMNS) {  // both branches make the same call, but this one has the width as a constant
            reduce_rows(totals, from, layer.length, layer.inner, COLUMNS, op);
        } else {
            reduce_rows(totals, from, layer.length, layer.inner, width, op);
        }
        UNROLL for (int c = 0; c < CHAINS; c++) totals[c] /= (float)layer.divisor;
        memcpy(output + outer * layer.inner + column, totals, width * sizeof(float));
    }
}

// Sums and products of int32 and int64 wrap around, as numpy's do.
INLINE void reduce_integers(armnb_work *work, size_t begin, size_t end, const operation op) {
    const armnb_reduction layer = *(const armnb_reduction *)work->params;
    for (size_t item = begin; item < end; item++) {
        const size_t first = item / layer.inner * layer.length * layer.inner + item % layer.inner;
        int64_t total = load_index(work->inputs[0], first, layer.element_size);
        for (size_t i = 1; i < layer.length; i++) {
            const int64_t x = load_index(work->inputs[0], first + i * layer.inner, layer.element_size);
            if (op == SUM) total = (int64_t)((uint64_t)total + (uint64_t)x);
            if (op == PRODUCT) total = (int64_t)((uint64_t)total * (uint64_t)x);
            if ((op == LARGEST && x > total) || (op == SMALLEST && x < total)) total = x;
        }
        store_index(work->output, item, layer.element_size, total);
    }
}

static void integer_sum(armnb_work *work, size_t begin, size_t end) { reduce_integers(work, begin, end, SUM); }
static void integer_product(armnb_work *work, size_t begin, size_t end) { reduce_integers(work, begin, end, PRODUCT); }
static void integer_largest(armnb_work *work, size_t begin, size_t end) { reduce_integers(work, begin, end, LARGEST); }
static void integer_smallest(armnb_work *work, size_t begin, size_t end) {
    reduce_integers(work, begin, end, SMALLEST);
}

static void sum(armnb_work *work, size_t begin, size_t end) { reduce(work, begin, end, SUM); }
static void product(armnb_work *work, size_t begin, size_t end) { reduce(work, begin, end, PRODUCT); }
static void largest(armnb_work *work, size_t begin, size_t end) { reduce(work, begin, end, LARGEST); }
static void smallest(armnb_work *work, size_t begin, size_t end) { reduce(work, begin, end, SMALLEST); }

KERNEL_TABLE(reduction) = {
    KERNEL("reduce_Sum", "reduce_sum", .run = sum, .columns = COLUMNS),
    KERNEL("reduce_Prod", "reduce_prod", .run = product, .columns = COLUMNS),
    KERNEL("reduce_Max", "reduce_max", .run = largest, .columns = COLUMNS),
    KERNEL("reduce_Min", "reduce_min", .run = smallest, .columns = COLUMNS),
    KERNEL("integer_reduce_Sum", "reduce_sum", .run = integer_sum, .columns = 1),
    KERNEL("integer_reduce_Prod", "reduce_prod", .run = integer_product, .columns = 1),
    KERNEL("integer_reduce_Max", "reduce_max", .run = integer_largest, .columns = 1),
    KERNEL("integer_reduce_Min", "reduce_min", .run = integer_smallest, .columns = 1),
    END_OF_TABLE,
};
