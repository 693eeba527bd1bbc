// Rounds rows of floats to 8 bits, on their way into a product with quantized weights.
#pragma once
#include "vector.h"

enum { ROUNDED_AT_ONCE = 4 * LANES };  // so many bytes are stored at a time, which may overrun a row

// real = scale * (byte - zero_point). A scale of NaN stands for a row that holds a NaN or an infinity.
typedef struct {
    float scale;
    int32_t zero_point;
} encoding;

typedef struct {
    float low, high;
} extremes;

INLINE vf32 load_or_zeros(const float *row, size_t at, size_t count) {
    return at + LANES <= count ? vf32_load(row + at)
           : at < count        ? vf32_load_part(row + at, count - at)
                               : vf32_splat(0);
}

// The bits of floats without a sign are ordered as the floats are, and those of a NaN come last.
INLINE float largest_size(const float *row, size_t count) {
    vi32 largest = {0};
    for (size_t i = 0; i < count; i += LANES) largest = vi32_max(largest, (vi32)vf32_abs(load_or_zeros(row, i, count)));
    return ((vf32)vi32_splat(vi32_largest(largest)))[0];
}

// The range always holds 0. Read as integers, a positive float grows with its bits, and so does a negated negative one.
static inline extremes find_extremes(const float *values, size_t count) {
    vi32 high = {0}, low = {0};
    for (size_t i = 0; i < count; i += LANES) {
        const vi32 bits = (vi32)load_or_zeros(values, i, count);
        high = vi32_max(high, bits);
        low = vi32_max(low, bits ^ INT32_MIN);
    }
    return (extremes){-((vf32)vi32_splat(vi32_largest(low)))[0], ((vf32)vi32_splat(vi32_largest(high)))[0]};
}

// Returns the encoding in unsigned bytes that covers a range, as ONNX's DynamicQuantizeLinear defines it.
static inline encoding covering(extremes range) {
    const float scale = (range.high - range.low) / 255;
    if (!isfinite(scale)) return (encoding){NAN, 0};
    if (scale == 0) return (encoding){1, 0};
    return (encoding){scale, (int32_t)rintf(fminf(-range.low / scale, 255))};
}

// Stores values / factor if `divides`, and else values * factor, rounded and clamped as `format` says.
INLINE void store_rounded(uint8_t *to, const float *from, size_t count, float factor, const armnb_format *format,
                          const bool divides) {
    for (size_t i = 0; i < count; i += ROUNDED_AT_ONCE) {
        vf32 steps[4];
        UNROLL for (size_t v = 0; v < 4; v++) {
            const vf32 x = load_or_zeros(from, i + v * LANES, count);
            steps[v] = divides ? x / factor : x * factor;
        }
        const vu8 bytes = vu8_from_steps(steps, format);
        memcpy(to + i, &bytes, sizeof bytes);
    }
}

// Rounds to the unsigned bytes of `code`, less `shift`: 128 makes them signed.
INLINE void round_in_range(uint8_t *to, const float *from, size_t count, encoding code, int32_t shift) {
    const armnb_format format = {
        .zero_point = code.zero_point - shift, .low = (float)-code.zero_point, .high = (float)(255 - code.zero_point)};
    if (isnan(code.scale)) {
        memset(to, 0, count);
    } else {
        store_rounded(to, from, count, code.scale, &format, true);
    }
}

// Rounds to signed bytes, of which the largest is 127 or -127, and returns their scale.
INLINE float round_symmetrically(uint8_t *to, const float *from, size_t count) {
    const armnb_format format = {.low = -127, .high = 127};
    const float largest = largest_size(from, count);
    if (!(largest >= 0x1p-100f && largest < INFINITY)) {
        memset(to, 0, count);
        return largest < INFINITY ? 0 : NAN;
    }
    store_rounded(to, from, count, 127 / largest, &format, false);
    return largest / 127;
}
