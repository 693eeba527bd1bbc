// Runs of elements of any type to real values and back, with the very arithmetic of Tensor.dequantize and .quantize.
#pragma once
#include "vector.h"

INLINE void decode_as(float *to, const uint8_t *from, size_t count, armnb_format format, const armnb_type type) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vf32_store(to + i, load_elements(from + i, LANES, type, format.zero_point) * format.scale);
    }
    if (i < count) vf32_store(to + i, load_elements(from + i, count - i, type, format.zero_point) * format.scale);
}

INLINE vf32 widen_halfwords(vu16 stored, armnb_format format) {
    if (format.type == ARMNB_FLOAT16) return vf32_from_f16(stored);
    const vu32 bits = __builtin_convertvector(stored, vu32);
    if (format.type == ARMNB_BFLOAT16) return (vf32)(bits << 16);
    const vi32 integers = format.type == ARMNB_INT16 ? (vi32)(bits << 16) >> 16 : (vi32)bits;
    return vf32_from_i32(integers - format.zero_point) * format.scale;
}

INLINE vu16 narrow_to_halfwords(vf32 x, armnb_format format) {
    if (format.type == ARMNB_FLOAT16) return f16_from_vf32(x);
    const vi32 nan = vf32_is_nan(x);
    vi32 bits = (vi32)x & ~nan;
    if (format.type == ARMNB_BFLOAT16) {
        bits = ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16) | (nan & 0x7FC0);
    } else {
        const vf32 steps = vf32_round(vf32_clamp((vf32)bits / format.scale, format.low, format.high));
        bits = __builtin_convertvector(steps, vi32) + format.zero_point;
    }
    return __builtin_convertvector(bits, vu16);
}

static inline void decode_rarer(float *to, const void *from, size_t count, armnb_format format) {
    if (format.type == ARMNB_INT32) {
        for (size_t i = 0; i < count; i++) to[i] = (float)((const int32_t *)from)[i];
    } else if (format.type == ARMNB_INT64) {
        for (size_t i = 0; i < count; i++) to[i] = (float)((const int64_t *)from)[i];
    } else {
        for (size_t i = 0; i < count; i += LANES) {
            uint16_t rest[32] = {0};
            const void *source = (const uint16_t *)from + i;
            if (count - i < LANES) copy_short(rest, source, (count - i) * sizeof *rest), source = rest;
            vu16 stored;
            memcpy(&stored, source, sizeof stored);
            vf32_store(to + i, widen_halfwords(stored, format));
        }
    }
}

// To a plain integer, a float is truncated and held to the range. C leaves that undefined.
static inline void encode_rarer(void *to, const float *from, size_t count, armnb_format format) {
    if (format.type == ARMNB_INT32) {
        for (size_t i = 0; i < count; i++) {
            const float x = isnan(from[i]) ? 0 : from[i];
            ((int32_t *)to)[i] = x >= 0x1p31f ? INT32_MAX : x <= -0x1p31f ? INT32_MIN : (int32_t)x;
        }
    } else if (format.type == ARMNB_INT64) {
        for (size_t i = 0; i < count; i++) {
            const float x = isnan(from[i]) ? 0 : from[i];
            ((int64_t *)to)[i] = x >= 0x1p63f ? INT64_MAX : x <= -0x1p63f ? INT64_MIN : (int64_t)x;
        }
    } else if (format.type == ARMNB_BOOL) {
        for (size_t i = 0; i < count; i++) ((uint8_t *)to)[i] = from[i] != 0;
    } else {
        size_t i = 0;
        for (; i + LANES <= count; i += LANES) {
            const vu16 stored = narrow_to_halfwords(vf32_load(from + i), format);
            memcpy((uint16_t *)to + i, &stored, sizeof stored);
        }
        if (i < count) {
            const vu16 stored = narrow_to_halfwords(vf32_load(from + i), format);
            for (size_t lane = 0; i + lane < count; lane++) ((uint16_t *)to)[i + lane] = stored[lane];
        }
    }
}

// Writes up to a vector past `to + count`.
static inline void decode(float *to, const void *from, size_t count, const armnb_format *format) {
    if (format->type == ARMNB_FLOAT32) {
        copy_bytes(to, from, count * sizeof(float));
    } else if (format->type == ARMNB_INT8) {
        decode_as(to, from, count, *format, ARMNB_INT8);
    } else if (format->type == ARMNB_UINT8 || format->type == ARMNB_BOOL) {
        decode_as(to, from, count, *format, ARMNB_UINT8);
    } else {
        decode_rarer(to, from, count, *format);
    }
}

enum { ENCODE_SLACK = 4 * LANES };

// Reads up to ENCODE_SLACK floats past `from + count`.
static inline void encode(void *to, const float *from, size_t count, const armnb_format *shared_format) {
    const armnb_format format = *shared_format;  // a copy that no store can change stays in registers
    if (format.type == ARMNB_FLOAT32) {
        copy_bytes(to, from, count * sizeof(float));
        return;
    }
    if (format.type != ARMNB_INT8 && format.type != ARMNB_UINT8) {
        encode_rarer(to, from, count, format);
        return;
    }
    for (size_t i = 0; i < count; i += sizeof(vu8)) {
        vf32 steps[4];
        UNROLL for (int v = 0; v < 4; v++) {
            const vf32 x = vf32_load(from + i + v * LANES) / format.scale;
            steps[v] = (vf32)((vi32)x & ~vf32_is_nan(x));
        }
        const vu8 bytes = vu8_from_steps(steps, &format);
        if (i + sizeof bytes <= count) {
            memcpy((uint8_t *)to + i, &bytes, sizeof bytes);
        } else {
            store_part((uint8_t *)to + i, bytes, count - i);
        }
    }
}
