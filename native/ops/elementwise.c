// Elementwise layers, with broadcasting. Each operation is one line, on vectors of real values.
//
// The work goes in chunks that fit the L1 cache. An operand that is broadcast or quantized is first spread out
// as floats in a buffer; plain float operands are read, and float results written, in place.
#include "convert.h"
#include "exp.h"

enum { CHUNK = 512 };

typedef void chunk_function(float *out, const float *x, const float *y, size_t count, const armnb_elementwise *layer);

// The real values of one operand for output elements [first, first + count).
static const float *read_operand(float *buffer, const armnb_work *work, size_t operand, size_t first, size_t count) {
    const armnb_elementwise *layer = work->params;
    const armnb_format *format = &layer->inputs[operand];
    const size_t *strides = layer->strides[operand], last = layer->rank - 1, size = element_size(format);
    const char *data = work->inputs[operand];

    if (layer->dense[operand]) {
        if (format->type == ARMNB_FLOAT32) return (const float *)data + first;
        decode(buffer, data + first, count, format);
        return buffer;
    }

    size_t index[ARMNB_MAX_RANK], offset = 0;
    for (size_t axis = last + 1; axis-- > 0; first /= layer->shape[axis]) {
        index[axis] = first % layer->shape[axis];
        offset += index[axis] * strides[axis];
    }
    // Along a first axis that is broadcast, the operand repeats: one period is read, and then doubled.
    size_t period = 1;
    for (size_t axis = strides[0] ? 0 : 1; axis <= last; axis++) period *= layer->shape[axis];
    const size_t unique = min_size(period, count);

    for (size_t done = 0; done < unique;) {
        const size_t run = min_size(layer->shape[last] - index[last], unique - done);
        if (strides[last]) {
            decode(buffer + done, data + offset * size, run, format);
        } else {
            const vf32 value = vf32_splat(load_elements(data + offset * size, 1, format->type, format->zero_point)[0]);
            for (size_t i = 0; i < run; i += LANES) vf32_store(buffer + done + i, value * format->scale);
        }
        done += run;
        offset -= index[last] * strides[last];
        index[last] = 0;
        for (size_t axis = last; axis-- > 0; index[axis] = 0) {
            offset += strides[axis];
            if (++index[axis] < layer->shape[axis]) break;
            offset -= index[axis] * strides[axis];
        }
    }
    for (size_t done = unique; done < count; done *= 2) {
        copy_bytes(buffer + done, buffer, min_size(done, count - done) * sizeof(float));
    }
    return buffer;
}

static void in_chunks(armnb_work *work, size_t begin, size_t end, chunk_function *function) {
    const armnb_elementwise *layer = work->params;
    _Alignas(64) float buffers[3][CHUNK + ENCODE_SLACK];
    for (size_t first = begin; first < end; first += CHUNK) {
        const size_t count = min_size(CHUNK, end - first);
        const float *x = read_operand(buffers[0], work, 0, first, count);
        const float *y = work->inputs[1] ? read_operand(buffers[1], work, 1, first, count) : x;
        if (layer->output.type == ARMNB_FLOAT32) {
            function((float *)work->output + first, x, y, count, layer);
        } else {
            function(buffers[2], x, y, count, layer);
            memset(buffers[2] + count, 0, ENCODE_SLACK * sizeof(float));
            encode((char *)work->output + first, buffers[2], count, &layer->output);
        }
    }
}

typedef vf32 vector_function(vf32 x, vf32 y, float a, float b);

INLINE void map(float *out, const float *x, const float *y, size_t count, const armnb_elementwise *layer,
                vector_function *function) {
    const bool clamps = layer->output.type == ARMNB_FLOAT32;  // a quantized output is clamped when it is encoded
    const float low = clamps ? layer->output.low : -INFINITY, high = clamps ? layer->output.high : INFINITY;
    const float a = layer->a, b = layer->b;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vf32_store(out + i, vf32_clamp(function(vf32_load(x + i), vf32_load(y + i), a, b), low, high));
    }
    if (i < count) {
        const vf32 rest = function(vf32_load_part(x + i, count - i), vf32_load_part(y + i, count - i), a, b);
        store_part(out + i, (vu8)vf32_clamp(rest, low, high), (count - i) * sizeof(float));
    }
}

INLINE vf32 if_negative(vf32 x, vf32 result) { return vf32_select((vi32)(x < 0), result, x); }

INLINE vf32 vf32_tanh(vf32 x) {
    const vf32 e = vf32_expm1_negative(-2 * vf32_abs(x));
    return (vf32)((vi32)vf32_abs(e / (e + 2)) | ((vi32)x & INT32_MIN));
}

// x and y are the operands, a and b the layer's coefficients. Clamps are `copy` with a bounded output.
// clang-format off
#define OPERATIONS(X)                                       \
    X(add, x + y)                                           \
    X(sub, x - y)                                           \
    X(mul, x * y)                                           \
    X(div, x / y)                                           \
    X(maximum, vf32_max(x, y))                              \
    X(minimum, vf32_min(x, y))                              \
    X(sqdiff, (x - y) * (x - y))                            \
    X(prelu, if_negative(x, x * y))                         \
    X(copy, x)                                              \
    X(abs, vf32_abs(x))                                     \
    X(neg, -x)                                              \
    X(square, x * x)                                        \
    X(sqrt, vf32_sqrt(x))                                   \
    X(rsqrt, 1 / vf32_sqrt(x))                              \
    X(exp, vf32_exp(x))                                     \
    X(linear, a * x + b)                                    \
    X(leakyrelu, if_negative(x, a * x))                     \
    X(elu, if_negative(x, a * vf32_expm1_negative(x)))      \
    X(hardswish, x * vf32_clamp(x + 3, 0, 6) * (1.0f / 6))  \
    X(sigmoid, 1 / (1 + vf32_exp(-x)))                      \
    X(tanh, a * vf32_tanh(b * x))
// clang-format on

#define DEFINE(name, expression)                                                                                  \
    INLINE vf32 name##_vector(vf32 x, vf32 y, float a, float b) { return (void)y, (void)a, (void)b, expression; } \
    static void name##_chunk(float *out, const float *x, const float *y, size_t count,                            \
                             const armnb_elementwise *layer) {                                                    \
        map(out, x, y, count, layer, name##_vector);                                                              \
    }                                                                                                             \
    static void name##_run(armnb_work *work, size_t begin, size_t end) { in_chunks(work, begin, end, name##_chunk); }
#define LIST(name, expression) KERNEL("elementwise_" #name, #name, .run = name##_run),

OPERATIONS(DEFINE)

KERNEL_TABLE(elementwise) = {OPERATIONS(LIST) END_OF_TABLE};
