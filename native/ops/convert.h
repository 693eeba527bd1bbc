// Runs of stored elements to real values and back, with the very arithmetic of Tensor.dequantize and .quantize.
#pragma once
#include "vector.h"

INLINE void decode_as(float *to, const uint8_t *from, size_t count, armnb_format format, const armnb_type type) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vf32_store(to + i, load_elements(from + i, LANES, type, format.zero_point) * format.scale);
    }
    if (i < count) vf32_store(to + i, load_elements(from + i, count - i, type, format.zero_point) * format.scale);
}

// Writes up to a vector past `to + count`.
static inline void decode(float *to, const void *from, size_t count, const armnb_format *format) {
    if (format->type == ARMNB_FLOAT32) {
        copy_bytes(to, from, count * sizeof(float));
    } else if (format->type == ARMNB_INT8) {
        decode_as(to, from, count, *format, ARMNB_INT8);
    } else {
        decode_as(to, from, count, *format, ARMNB_UINT8);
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
