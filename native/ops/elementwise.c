// Elementwise layers, with broadcasting. Each operation is one line, on vectors of real values.
//
// The work goes in chunks that fit the L1 cache. An operand that is broadcast or not float32 is first spread out
// as floats in a buffer; plain float operands are read, and float results written, in place.
#include "broadcast.h"
#include "convert.h"
#include "functions.h"

typedef void chunk_function(float *out, const float *const operands[3], size_t count, const armnb_elementwise *layer);

static void decode_floats(void *to, const void *from, size_t count, const armnb_format *format) {
    decode(to, from, count, format);
}

static void in_chunks(armnb_work *work, size_t begin, size_t end, chunk_function *function) {
    const armnb_elementwise *layer = work->params;
    _Alignas(64) float buffers[4][CHUNK + ENCODE_SLACK];
    for (size_t first = begin, finished = begin; first < end; first += CHUNK) {
        const size_t count = min_size(CHUNK, end - first);
        const float *operands[3] = {buffers[0], buffers[1], buffers[2]};
        for (size_t i = 0; i < 3; i++) {
            if (!work->inputs[i]) {
                operands[i] = operands[0];
            } else if (layer->dense[i] && layer->inputs[i].type == ARMNB_FLOAT32) {
                operands[i] = (const float *)work->inputs[i] + first;
            } else if (first == begin || !is_same_for_all_chunks(layer, i)) {
                spread(buffers[i], work, i, first, count, decode_floats, sizeof(float));
            }
        }
        if (layer->output.type == ARMNB_FLOAT32) {
            function((float *)work->output + first, operands, count, layer);
            if (work->then && (first + count == end || first + count - finished == FOLLOWED_AT_ONCE)) {
                finish_elements(work, finished, first + count);
                finished = first + count;
            }
        } else {
            function(buffers[3], operands, count, layer);
            memset(buffers[3] + count, 0, ENCODE_SLACK * sizeof(float));
            encode((char *)work->output + first * element_size(&layer->output), buffers[3], count, &layer->output);
        }
    }
}

typedef vf32 vector_function(vf32 x, vf32 y, vf32 z, float a, float b);

INLINE void map(float *out, const float *const operands[3], size_t count, const armnb_elementwise *layer,
                vector_function *function) {
    const armnb_type type = layer->output.type;  // a quantized output is clamped when it is encoded
    const bool clamps = type == ARMNB_FLOAT32 || type == ARMNB_FLOAT16 || type == ARMNB_BFLOAT16;
    const float low = clamps ? layer->output.low : -INFINITY, high = clamps ? layer->output.high : INFINITY;
    const float a = layer->a, b = layer->b, *x = operands[0], *y = operands[1], *z = operands[2];
    size_t i = 0;
    // Two vectors at a time, side by side: a function such as exp is one long chain of dependent steps.
    for (; low == -INFINITY && high == INFINITY && i + 2 * LANES <= count; i += 2 * LANES) {
        const size_t j = i + LANES;
        const vf32 first = function(vf32_load(x + i), vf32_load(y + i), vf32_load(z + i), a, b);
        const vf32 second = function(vf32_load(x + j), vf32_load(y + j), vf32_load(z + j), a, b);
        vf32_store(out + i, first);
        vf32_store(out + j, second);
    }
    for (; i + LANES <= count; i += LANES) {
        const vf32 result = function(vf32_load(x + i), vf32_load(y + i), vf32_load(z + i), a, b);
        vf32_store(out + i, vf32_clamp(result, low, high));
    }
    if (i < count) {
        const size_t n = count - i;
        const vf32 rest = function(vf32_load_part(x + i, n), vf32_load_part(y + i, n), vf32_load_part(z + i, n), a, b);
        store_part(out + i, (vu8)vf32_clamp(rest, low, high), n * sizeof(float));
    }
}

typedef vf32 binary_function(vf32 x, vf32 y);

// Quantized arithmetic in one loop, without the buffers in between. x is dense, and has the output's 8-bit type. So has
// y, unless it comes as floats. `count` is a number of whole vectors of bytes.
INLINE void map_bytes(uint8_t *out, const uint8_t *x, const void *y, size_t count, const armnb_elementwise *layer,
                      binary_function *function, const armnb_type type, const bool y_is_float) {
    const armnb_format of_x = layer->inputs[0], of_y = layer->inputs[1], format = layer->output;
    for (size_t first = 0; first < count; first += sizeof(vu8)) {
        vf32 steps[4];
        UNROLL for (size_t v = 0; v < 4; v++) {
            const size_t i = first + v * LANES;
            const vf32 left = load_elements(x + i, LANES, type, of_x.zero_point) * of_x.scale;
            const vf32 right = y_is_float
                                   ? vf32_load((const float *)y + i)
                                   : load_elements((const uint8_t *)y + i, LANES, type, of_y.zero_point) * of_y.scale;
            steps[v] = function(left, right) / format.scale;
        }
        const vu8 bytes = vu8_from_steps(steps, &format);
        memcpy(out + first, &bytes, sizeof bytes);
    }
}

typedef enum { COMPUTES, PICKS_LARGER, PICKS_SMALLER } byte_method;

static bool share_quantization(const armnb_format *a, const armnb_format *b) {
    return a->scale == b->scale && a->zero_point == b->zero_point;
}

// If both operands and the output have one quantization, then the stored bytes can be compared as they are.
INLINE void pick_bytes(uint8_t *out, const uint8_t *x, const uint8_t *y, size_t count, const armnb_format *format,
                       const byte_method method, const armnb_type type) {
    const uint8_t flip = type == ARMNB_INT8 ? 0x80 : 0;  // makes signed bytes compare as unsigned ones
    const uint8_t low = (uint8_t)((int32_t)format->low + format->zero_point) ^ flip;
    const uint8_t high = (uint8_t)((int32_t)format->high + format->zero_point) ^ flip;
    for (size_t i = 0; i < count; i++) {
        const uint8_t a = x[i] ^ flip, b = y[i] ^ flip;
        const uint8_t picked = method == PICKS_LARGER ? (a > b ? a : b) : (a < b ? a : b);
        const uint8_t raised = picked > low ? picked : low;
        out[i] = (raised < high ? raised : high) ^ flip;
    }
}

// Computes as many whole vectors of bytes as fit, and returns the first element that is left.
INLINE size_t in_bytes(armnb_work *work, size_t begin, size_t end, binary_function *function, const byte_method method,
                       const armnb_type type) {
    const armnb_elementwise *layer = work->params;
    const uint8_t *x = work->inputs[0], *y = work->inputs[1];
    uint8_t *out = work->output;
    end -= (end - begin) % sizeof(vu8);
    if (method != COMPUTES && layer->dense[1] && share_quantization(&layer->inputs[0], &layer->output) &&
        share_quantization(&layer->inputs[1], &layer->output)) {
        pick_bytes(out + begin, x + begin, y + begin, end - begin, &layer->output, method, type);
        return end;
    }
    if (layer->dense[1]) {
        map_bytes(out + begin, x + begin, y + begin, end - begin, layer, function, type, false);
        return end;
    }
    _Alignas(64) float buffer[CHUNK + ENCODE_SLACK];
    for (size_t first = begin; first < end; first += CHUNK) {
        const size_t count = min_size(CHUNK, end - first);
        if (first == begin || !is_same_for_all_chunks(layer, 1))
            spread(buffer, work, 1, first, count, decode_floats, sizeof(float));
        map_bytes(out + first, x + first, buffer, count, layer, function, type, true);
    }
    return end;
}

INLINE vf32 if_negative(vf32 x, vf32 result) { return vf32_select((vi32)(x < 0), result, x); }
INLINE vf32 one_if(vi32 mask) { return (vf32)(mask & (vi32)vf32_splat(1)); }
INLINE vf32 vf32_floor(vf32 x) { return vf32_round(x) - one_if((vi32)(vf32_round(x) > x)); }
INLINE vf32 vf32_sign(vf32 x) { return vf32_select(vf32_is_nan(x), x, one_if((vi32)(x > 0)) - one_if((vi32)(x < 0))); }

// Returns log(1 + e^x). The factor e / (sum - 1) corrects the rounding error of 1 + e.
INLINE vf32 vf32_softplus(vf32 x) {
    const vf32 e = vf32_exp(-vf32_abs(x)), sum = 1 + e;
    return vf32_at_least(x, vf32_splat(0)) + vf32_select((vi32)(sum == 1), e, vf32_log(sum) * (e / (sum - 1)));
}

INLINE vf32 by_lanes(float function(float, float), vf32 x, vf32 y) {
    for (int lane = 0; lane < LANES; lane++) x[lane] = function(x[lane], y[lane]);
    return x;
}

static float floor_divide(float x, float y) { return (float)floor((double)x / y); }

static float floor_modulo(float x, float y) {
    const float rest = fmodf(x, y);
    return rest == 0 ? copysignf(0, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

// x, y and z are the operands, a and b the layer's coefficients. Clamps and casts are `copy` with the right output.
// clang-format off
#define OPERATIONS(X)                                                                   \
    X(add, x + y)                                                                       \
    X(sub, x - y)                                                                       \
    X(mul, x * y)                                                                       \
    X(div, x / y)                                                                       \
    X(maximum, vf32_max(x, y))                                                          \
    X(minimum, vf32_min(x, y))                                                          \
    X(sqdiff, (x - y) * (x - y))                                                        \
    X(power, by_lanes(powf, x, y))                                                      \
    X(floordiv, by_lanes(floor_divide, x, y))                                           \
    X(floormod, by_lanes(floor_modulo, x, y))                                           \
    X(truncmod, by_lanes(fmodf, x, y))                                                  \
    X(prelu, if_negative(x, x * y))                                                     \
    X(equal, one_if((vi32)(x == y)))                                                    \
    X(notequal, one_if((vi32)(x != y)))                                                 \
    X(greater, one_if((vi32)(x > y)))                                                   \
    X(greaterorequal, one_if((vi32)(x >= y)))                                           \
    X(less, one_if((vi32)(x < y)))                                                      \
    X(lessorequal, one_if((vi32)(x <= y)))                                              \
    X(select, vf32_select((vi32)(x != 0), y, z))                                        \
    X(scale_shift, vf32_fma(x, y, z))                                                   \
    X(copy, x)                                                                          \
    X(abs, vf32_abs(x))                                                                 \
    X(neg, -x)                                                                          \
    X(sign, vf32_sign(x))                                                               \
    X(round, vf32_round(x))                                                             \
    X(floor, vf32_floor(x))                                                             \
    X(ceil, -vf32_floor(-x))                                                            \
    X(square, x * x)                                                                    \
    X(cube, x * x * x)                                                                  \
    X(sqrt, vf32_sqrt(x))                                                               \
    X(rsqrt, 1 / vf32_sqrt(x))                                                          \
    X(reciprocal, 1 / x)                                                                \
    X(exp, vf32_exp(x))                                                                 \
    X(log, vf32_log(x))                                                                 \
    X(erf, vf32_erf(x))                                                                 \
    X(linear, a * x + b)                                                                \
    X(leakyrelu, if_negative(x, a * x))                                                 \
    X(elu, if_negative(x, a * vf32_expm1_negative(x)))                                  \
    X(softrelu, vf32_softplus(x))                                                       \
    X(hardsigmoid, vf32_clamp(a * x + b, 0, 1))                                         \
    X(hardswish, x * (vf32_clamp(x + 3, 0, 6) * (1.0f / 6)))                            \
    X(sigmoid, vf32_sigmoid(x))                                                         \
    X(swish, x / (1 + vf32_exp_fast(-a * x)))                                           \
    X(tanh, a * vf32_tanh(b * x))                                                       \
    X(gelu, 0.5f * x * (1 + vf32_erf(x * 0.707106781f)))                                \
    X(gelutanh, x / (1 + vf32_exp_fast(x * (-1.59576912f - 0.0713548163f * x * x))))    \
    X(expm1, by_lane(expm1f, x)) X(log1p, by_lane(log1pf, x))                           \
    X(sin, vf32_sine(x, false)) X(cos, vf32_sine(x, true)) X(tan, by_lane(tanf, x))     \
    X(asin, by_lane(asinf, x)) X(acos, by_lane(acosf, x)) X(atan, vf32_atan(x))         \
    X(sinh, by_lane(sinhf, x)) X(cosh, by_lane(coshf, x))                               \
    X(asinh, by_lane(asinhf, x)) X(acosh, by_lane(acoshf, x)) X(atanh, by_lane(atanhf, x))
// clang-format on

#define DEFINE(name, expression)                                                       \
    INLINE vf32 name##_vector(vf32 x, vf32 y, vf32 z, float a, float b) {              \
        return (void)y, (void)z, (void)a, (void)b, expression;                         \
    }                                                                                  \
    static void name##_chunk(float *out, const float *const operands[3], size_t count, \
                             const armnb_elementwise *layer) {                         \
        map(out, operands, count, layer, name##_vector);                               \
    }                                                                                  \
    static void name##_run(armnb_work *work, size_t begin, size_t end) { in_chunks(work, begin, end, name##_chunk); }
#define LIST(name, expression) KERNEL("elementwise_" #name, #name, .run = name##_run),

OPERATIONS(DEFINE)

// Quantized values are never NaN, which makes the largest and the smallest cheaper.
// clang-format off
#define BYTE_OPERATIONS(X)                        \
    X(add, x + y, COMPUTES)                       \
    X(sub, x - y, COMPUTES)                       \
    X(mul, x * y, COMPUTES)                       \
    X(maximum, vf32_at_least(x, y), PICKS_LARGER) \
    X(minimum, vf32_at_most(x, y), PICKS_SMALLER) \
    X(sqdiff, (x - y) * (x - y), COMPUTES)
// clang-format on
#define DEFINE_ON_BYTES(name, expression, method)                                                    \
    INLINE vf32 name##_finite(vf32 x, vf32 y) { return expression; }                                 \
    static void name##_on_bytes(armnb_work *work, size_t begin, size_t end) {                        \
        const bool is_signed = ((const armnb_elementwise *)work->params)->output.type == ARMNB_INT8; \
        begin = is_signed ? in_bytes(work, begin, end, name##_finite, method, ARMNB_INT8)            \
                          : in_bytes(work, begin, end, name##_finite, method, ARMNB_UINT8);          \
        name##_run(work, begin, end);                                                                \
    }
#define LIST_ON_BYTES(name, expression, method) KERNEL("byte_" #name, #name, .run = name##_on_bytes),

BYTE_OPERATIONS(DEFINE_ON_BYTES)

KERNEL_TABLE(elementwise) = {OPERATIONS(LIST) BYTE_OPERATIONS(LIST_ON_BYTES) END_OF_TABLE};
