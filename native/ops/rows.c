// Layers that work along the last axis: Softmax, LayerNormalization and ArgMinMax.
#include "convert.h"
#include "functions.h"
#include "transpose.h"

// Changes one row of floats. `values` has room for a vector more, and `row` is the same or the input itself.
typedef void row_function(float *values, const float *row, const armnb_work *work);

// A short row would leave most lanes idle, and spend its time on sums across them. So a block of short rows is
// transposed, and each lane then takes one row. This function changes LANES of them, whose values are BLOCK_ROWS apart.
typedef void lanes_function(float *values, const armnb_work *work);

enum { LONGEST_SHORT_ROW = 31, BLOCK_ROWS = 64 };

static size_t row_scratch_size(const void *params) {
    const size_t length = ((const armnb_rows *)params)->length;
    return (length * (length <= LONGEST_SHORT_ROW ? 2 * BLOCK_ROWS : 1) + ENCODE_SLACK) * sizeof(float);
}

INLINE void map_short_rows(armnb_work *work, size_t begin, size_t end, lanes_function function) {
    const armnb_rows *layer = work->params;
    const size_t length = layer->length;
    const ptrdiff_t row_size = (ptrdiff_t)(length * sizeof(float)), column_size = BLOCK_ROWS * sizeof(float);
    float *columns = work->scratch, *rows = columns + length * BLOCK_ROWS;
    memset(columns, 0, row_scratch_size(layer));
    for (size_t first = begin; first < end; first += BLOCK_ROWS) {
        const size_t count = min_size(BLOCK_ROWS, end - first);
        decode(rows, (const char *)work->inputs[0] + first * length * element_size(&layer->input), count * length,
               &layer->input);
        transpose((char *)columns, column_size, (char *)rows, row_size, (ptrdiff_t)length, (ptrdiff_t)count, 4);
        for (size_t row = 0; row < count; row += LANES) function(columns + row, work);
        transpose((char *)rows, row_size, (char *)columns, column_size, (ptrdiff_t)count, (ptrdiff_t)length, 4);
        encode((char *)work->output + first * length * element_size(&layer->output), rows, count * length,
               &layer->output);
    }
}

// Float32 rows of whole vectors are read and written in place. Others go through the scratch buffer.
INLINE void map_rows(armnb_work *work, size_t begin, size_t end, row_function function, lanes_function in_lanes) {
    const armnb_rows *layer = work->params;
    const size_t length = layer->length;
    if (length <= LONGEST_SHORT_ROW) {
        map_short_rows(work, begin, end, in_lanes);
        return;
    }
    const bool in_place = layer->input.type == ARMNB_FLOAT32 && length % LANES == 0;
    float *values = work->scratch;
    memset(values + length, 0, ENCODE_SLACK * sizeof(float));
    for (size_t row = begin; row < end; row++) {
        const void *from = (const char *)work->inputs[0] + row * length * element_size(&layer->input);
        void *to = (char *)work->output + row * length * element_size(&layer->output);
        if (!in_place) decode(values, from, length, &layer->input);
        function(in_place ? to : values, in_place ? from : values, work);
        if (!in_place) encode(to, values, length, &layer->output);
    }
}

// Returns `x`, which starts at element `at` of a row, with `filler` in the lanes past the row's end.
INLINE vf32 within(vf32 x, size_t at, size_t length, float filler) {
    return at + LANES <= length ? x : vf32_select(first_lanes(length - at), x, vf32_splat(filler));
}

INLINE vf32 exponential(float *kept, vf32 x, const bool logarithm) {
    const vf32 power = vf32_exp_fast(x);
    vf32_store(kept, logarithm ? x : power);
    return power;
}

INLINE void softmax_row(float *values, const float *row, const armnb_rows *layer, const bool logarithm) {
    const size_t length = layer->length;
    const float beta = layer->beta;
    // Subtracting the largest value keeps the exponentials from overflowing. A NaN spreads through the sum.
    const size_t whole = length - length % LANES;
    vf32 largest = vf32_splat(-INFINITY), sums = vf32_splat(0);
    for (size_t i = 0; i < whole; i += LANES) largest = vf32_at_least(largest, vf32_load(row + i) * beta);
    if (whole < length)
        largest = vf32_at_least(largest, within(vf32_load(row + whole) * beta, whole, length, -INFINITY));
    float top = largest[0];
    UNROLL for (int lane = 1; lane < LANES; lane++) top = largest[lane] > top ? largest[lane] : top;

    for (size_t i = 0; i < whole; i += LANES)
        sums += exponential(values + i, vf32_load(row + i) * beta - top, logarithm);
    if (whole < length)
        sums += exponential(values + whole, within(vf32_load(row + whole) * beta - top, whole, length, -INFINITY),
                            logarithm);
    const float ending = logarithm ? logf(vf32_total(sums)) : 1 / vf32_total(sums);
    for (size_t i = 0; i < length; i += LANES) {
        vf32_store(values + i, logarithm ? vf32_load(values + i) - ending : vf32_load(values + i) * ending);
    }
}

INLINE void exponentials(float *values, const float *row, const armnb_work *work) {
    softmax_row(values, row, work->params, false);
}

INLINE void logarithms(float *values, const float *row, const armnb_work *work) {
    softmax_row(values, row, work->params, true);
}

INLINE void softmax_lanes(float *values, const armnb_rows *layer, const bool logarithm) {
    float *const end = values + layer->length * BLOCK_ROWS;
    const float beta = layer->beta;
    vf32 top = vf32_splat(-INFINITY), sum = vf32_splat(0);
    for (float *x = values; x < end; x += BLOCK_ROWS) top = vf32_at_least(top, vf32_load(x) * beta);
    for (float *x = values; x < end; x += BLOCK_ROWS) sum += exponential(x, vf32_load(x) * beta - top, logarithm);
    const vf32 ending = logarithm ? vf32_log(sum) : 1 / sum;
    for (float *x = values; x < end; x += BLOCK_ROWS)
        vf32_store(x, logarithm ? vf32_load(x) - ending : vf32_load(x) * ending);
}

INLINE void exponentials_in_lanes(float *values, const armnb_work *work) { softmax_lanes(values, work->params, false); }
INLINE void logarithms_in_lanes(float *values, const armnb_work *work) { softmax_lanes(values, work->params, true); }

INLINE void add_to_sum(vf32 *sum, vf32 x, const bool squared) { *sum = squared ? vf32_fma(x, x, *sum) : *sum + x; }

// Returns the mean of (x - offset), or of its square. Sums of blocks keep a long row's rounding error small.
INLINE float row_mean(const float *row, size_t length, float offset, const bool squared) {
    enum { CHAINS = 4, BLOCK = 64 * CHAINS * LANES };
    double total = 0;
    for (size_t first = 0; first < length; first += BLOCK) {
        const size_t last = min_size(first + BLOCK, length);
        vf32 sums[CHAINS] = {0};
        size_t i = first;
        for (; i + CHAINS * LANES <= last; i += CHAINS * LANES) {
            UNROLL for (size_t c = 0; c < CHAINS; c++)
                add_to_sum(&sums[c], vf32_load(row + i + c * LANES) - offset, squared);
        }
        UNROLL for (size_t c = 0; c < CHAINS; c++, i += LANES) {
            if (i < last) add_to_sum(&sums[c], within(vf32_load(row + i) - offset, i, length, 0), squared);
        }
        total += vf32_total((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    return (float)(total / (double)length);
}

INLINE void normalize(float *values, const float *row, const armnb_work *work) {
    const armnb_rows *layer = work->params;
    const size_t length = layer->length;
    const float *gamma = work->inputs[1], *beta = work->inputs[2];
    const float mean = layer->center ? row_mean(row, length, 0, false) : 0;
    const float factor = 1 / sqrtf(row_mean(row, length, mean, true) + layer->epsilon);
    size_t i = 0;
    for (; i + LANES <= length; i += LANES) {
        vf32 x = (vf32_load(row + i) - mean) * factor;
        if (gamma) x *= vf32_load(gamma + i);
        if (beta) x += vf32_load(beta + i);
        vf32_store(values + i, x);
    }
    if (i == length) return;
    vf32 x = within((vf32_load(row + i) - mean) * factor, i, length, 0);
    if (gamma) x *= vf32_load_part(gamma + i, length - i);
    if (beta) x += vf32_load_part(beta + i, length - i);
    vf32_store(values + i, x);
}

INLINE void normalize_in_lanes(float *values, const armnb_work *work) {
    const armnb_rows *layer = work->params;
    const size_t length = layer->length;
    const float *gamma = work->inputs[1], *beta = work->inputs[2];
    vf32 sum = vf32_splat(0), squares = vf32_splat(0);
    for (size_t i = 0; layer->center && i < length; i++) sum += vf32_load(values + i * BLOCK_ROWS);
    const vf32 mean = sum / (float)length;
    for (size_t i = 0; i < length; i++) {
        const vf32 x = vf32_load(values + i * BLOCK_ROWS) - mean;
        squares = vf32_fma(x, x, squares);
    }
    const vf32 factor = 1 / vf32_sqrt(squares / (float)length + layer->epsilon);
    for (size_t i = 0; i < length; i++) {
        const vf32 x = (vf32_load(values + i * BLOCK_ROWS) - mean) * factor;
        vf32_store(values + i * BLOCK_ROWS, x * (gamma ? gamma[i] : 1) + (beta ? beta[i] : 0));
    }
}

static void softmax(armnb_work *work, size_t begin, size_t end) {
    map_rows(work, begin, end, exponentials, exponentials_in_lanes);
}
static void log_softmax(armnb_work *work, size_t begin, size_t end) {
    map_rows(work, begin, end, logarithms, logarithms_in_lanes);
}
static void layer_norm(armnb_work *work, size_t begin, size_t end) {
    map_rows(work, begin, end, normalize, normalize_in_lanes);
}

// `sign` is 1 to find the largest and -1 to find the smallest. As in numpy, the first NaN wins.
INLINE size_t find_one_by_one(const float *row, size_t length, const int sign) {
    size_t best = 0;
    for (size_t i = 1; i < length && !isnan(row[best]); i++) {
        if (!(sign * row[i] <= sign * row[best])) best = i;
    }
    return best;
}

// Each lane keeps the best value that it has seen, and where. A row with a NaN is searched again, one value at a time.
INLINE size_t find_float(const float *row, size_t length, const int sign) {
    if (length < 2 * LANES || length > INT32_MAX) return find_one_by_one(row, length, sign);
    vf32 best = vf32_load(row) * (float)sign;
    vi32 starts = vi32_splat(0), is_nan = vf32_is_nan(best);
    for (size_t v = 1; v * LANES < length; v++) {
        const size_t first = first_channel(v, length);
        const vf32 x = vf32_load(row + first) * (float)sign;
        starts = vi32_max(starts, (vi32)(x > best) & (int32_t)first);
        best = vf32_at_least(best, x);
        is_nan |= vf32_is_nan(x);
    }
    if (vi32_largest(is_nan & 1)) return find_one_by_one(row, length, sign);
    float top = best[0];
    UNROLL for (int lane = 1; lane < LANES; lane++) top = best[lane] > top ? best[lane] : top;
    // Of the lanes that hold the top value, the one with the least index has the largest distance from INT32_MAX.
    return (size_t)(INT32_MAX - vi32_largest((vi32)(best == top) & (INT32_MAX - (starts + lane_numbers()))));
}

// A key holds the value in its high bits and the index, counted backwards, in its low ones: the largest key is
// the first of the largest values.
enum { INDEX_RANGE = 1 << 23 };

INLINE size_t find_byte(const uint8_t *row, size_t length, const int sign, const armnb_type type) {
    const vi32 lane = lane_numbers(), used = first_lanes(length);
    vi32 best = vi32_splat(INT32_MIN);
    for (size_t v = 0; v * LANES < length; v++) {
        const size_t first = first_channel(v, length);
        const vi32 values = load_stored(row + first, length, type);
        best = vi32_max(best, values * (sign * INDEX_RANGE) + (INDEX_RANGE - 1 - (int32_t)first - lane));
    }
    const int32_t key = vi32_largest((best & used) | (~used & INT32_MIN));
    return (size_t)(INDEX_RANGE - 1 - (key & (INDEX_RANGE - 1)));
}

INLINE void find_in_rows(armnb_work *work, size_t begin, size_t end, const int sign, const armnb_type type) {
    const armnb_rows layer = *(const armnb_rows *)work->params;
    const void *input = work->inputs[0];
    void *output = work->output;
    for (size_t row = begin; row < end; row++) {
        const size_t first = row * layer.length;
        const size_t index = type == ARMNB_FLOAT32
                                 ? find_float((const float *)input + first, layer.length, sign)
                                 : find_byte((const uint8_t *)input + first, layer.length, sign, type);
        store_index(output, row, layer.index_size, (int64_t)index);
    }
}

FOR_EACH_TYPE(argmax, armnb_rows, find_in_rows, 1)
FOR_EACH_TYPE(argmin, armnb_rows, find_in_rows, -1)

KERNEL_TABLE(rows) = {
    KERNEL("Softmax", "softmax", .run = softmax, .scratch_size = row_scratch_size),
    KERNEL("LogSoftmax", "log_softmax", .run = log_softmax, .scratch_size = row_scratch_size),
    KERNEL("LayerNormalization", "layer_norm", .run = layer_norm, .scratch_size = row_scratch_size),
    KERNEL("arg_Max", "argmax", .run = argmax, .columns = INDEX_RANGE),
    KERNEL("arg_Min", "argmin", .run = argmin, .columns = INDEX_RANGE),
    END_OF_TABLE,
};
