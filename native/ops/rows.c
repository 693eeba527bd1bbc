// Layers that work along the last axis: Softmax and ArgMinMax.
#include "convert.h"
#include "exp.h"

static size_t softmax_scratch_size(const void *params) {
    return (((const armnb_rows *)params)->length + ENCODE_SLACK) * sizeof(float);
}

static void softmax(armnb_work *work, size_t begin, size_t end) {
    const armnb_rows *layer = work->params;
    const size_t length = layer->length, row_size = length * element_size(&layer->input);
    const float beta = layer->beta;
    float *values = work->scratch;
    memset(values + length, 0, ENCODE_SLACK * sizeof(float));

    for (size_t row = begin; row < end; row++) {
        decode(values, (const char *)work->inputs[0] + row * row_size, length, &layer->input);
        for (size_t i = 0; i < length; i += LANES) vf32_store(values + i, vf32_load(values + i) * beta);
        vf32_store(values + length, vf32_splat(-INFINITY));  // spare lanes then add nothing to the sum

        // Less the largest value, no exponential overflows. A NaN spreads through the sum.
        vf32 largest = vf32_splat(-INFINITY), sums = vf32_splat(0);
        for (size_t i = 0; i < length; i += LANES) largest = vf32_at_least(largest, vf32_load(values + i));
        float top = largest[0], total = 0;
        for (int lane = 1; lane < LANES; lane++) top = largest[lane] > top ? largest[lane] : top;

        for (size_t i = 0; i < length; i += LANES) {
            const vf32 power = vf32_exp(vf32_load(values + i) - top);
            vf32_store(values + i, power);
            sums += power;
        }
        for (int lane = 0; lane < LANES; lane++) total += sums[lane];
        for (size_t i = 0; i < length; i += LANES) vf32_store(values + i, vf32_load(values + i) * (1 / total));
        encode((char *)work->output + row * row_size, values, length, &layer->output);
    }
}

// `sign` is 1 to find the largest and -1 to find the smallest. As in numpy, the first NaN wins.
INLINE size_t find_float(const float *row, size_t length, const int sign) {
    size_t best = 0;
    for (size_t i = 1; i < length && !isnan(row[best]); i++) {
        if (!(sign * row[i] <= sign * row[best])) best = i;
    }
    return best;
}

// A key holds the value in its high bits and the index, counted backwards, in its low ones: the largest key is
// the first of the largest values.
enum { INDEX_RANGE = 1 << 23 };

INLINE size_t find_byte(const uint8_t *row, size_t length, const int sign, const armnb_type type) {
    static const int32_t LANE_NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const vi32 lane = vi32_load(LANE_NUMBERS), used = (vi32)(lane < (int32_t)length);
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
        if (layer.index_size == sizeof(int32_t)) {
            ((int32_t *)output)[row] = (int32_t)index;
        } else {
            ((int64_t *)output)[row] = (int64_t)index;
        }
    }
}

FOR_EACH_TYPE(argmax, armnb_rows, find_in_rows, 1)
FOR_EACH_TYPE(argmin, armnb_rows, find_in_rows, -1)

KERNEL_TABLE(rows) = {
    KERNEL("softmax", "softmax", .run = softmax, .scratch_size = softmax_scratch_size),
    KERNEL("arg_Max", "argmax", .run = argmax, .columns = INDEX_RANGE),
    KERNEL("arg_Min", "argmin", .run = argmin, .columns = INDEX_RANGE),
    END_OF_TABLE,
};
