// Portable C, for CPUs that have no folder of their own. The compiler maps these vectors to what the CPU has.
// This file also documents what every isa.h provides.
#pragma once
#include <math.h>

#include "../../ops/common.h"

enum { LANES = 4 };

typedef float vf32 __attribute__((vector_size(16)));
typedef int32_t vi32 __attribute__((vector_size(16)));
typedef uint16_t vu16 __attribute__((vector_size(8)));  // as many lanes as vf32
typedef uint8_t vu8 __attribute__((vector_size(16)));

INLINE vf32 vf32_splat(float x) { return (vf32){x, x, x, x}; }
INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 sum) { return a * b + sum; }
INLINE vf32 vf32_sqrt(vf32 x) { return (vf32){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }

// Returns `yes` in the lanes where the mask is all ones, and `no` where the mask is zero.
INLINE vf32 vf32_select(vi32 mask, vf32 yes, vf32 no) { return (vf32)((mask & (vi32)yes) | (~mask & (vi32)no)); }

// These apply a lower and an upper bound to `x`. A NaN in `x` stays NaN.
INLINE vf32 vf32_at_least(vf32 x, vf32 bound) { return vf32_select(x < bound, bound, x); }
INLINE vf32 vf32_at_most(vf32 x, vf32 bound) { return vf32_select(x > bound, bound, x); }

// Loads the first `count` lanes from memory, and sets the others to zero.
INLINE vf32 vf32_load_part(const float *from, size_t count) {
    vf32 x = {0};
    for (size_t i = 0; i < count; i++) x[i] = from[i];
    return x;
}

INLINE vi32 vi32_max(vi32 a, vi32 b) { return (vi32)vf32_select(a > b, (vf32)a, (vf32)b); }

INLINE int32_t vi32_largest(vi32 x) {
    x = vi32_max(x, (vi32){x[2], x[3], x[0], x[1]});
    return x[0] > x[1] ? x[0] : x[1];
}

INLINE vi32 vi32_load_u8(const uint8_t *from) { return (vi32){from[0], from[1], from[2], from[3]}; }
INLINE vi32 vi32_load_i8(const int8_t *from) { return (vi32){from[0], from[1], from[2], from[3]}; }

// These convert between floats and the bits of IEEE half precision. Narrowing rounds to even.
INLINE vf32 vf32_from_f16(vu16 halves) {
    const vi32 bits = __builtin_convertvector(halves, vi32), magnitude = (bits & 0x7FFF) << 13;
    // Moving the exponent's bias gives a normal half. A subnormal one is converted as the integer that it holds, since
    // a kernel may be flushing subnormal floats to 0.
    const vf32 subnormal = __builtin_convertvector(bits & 0x3FF, vf32) * 0x1p-24f;
    const vi32 finite = (vi32)vf32_select((bits & 0x7C00) == 0, subnormal, (vf32)(magnitude + (112 << 23)));
    return (vf32)(finite | (((bits & 0x7C00) == 0x7C00) & 0x7F800000) | ((bits > 0x7FFF) & INT32_MIN));
}

INLINE vu16 f16_from_vf32(vf32 x) {
    const vf32 size = vf32_at_most((vf32)((vi32)x & INT32_MAX), vf32_splat(65536));
    const vi32 bits = (vi32)size, normal = (bits - (112 << 23) + 0xFFF + ((bits >> 13) & 1)) >> 13;
    const vi32 subnormal = (vi32)(size + 0.5f) & 0x7FF;  // at 0.5, a float's last bit is a subnormal half's
    const vi32 half = (vi32)vf32_select(size < 0x1p-14f, (vf32)subnormal, (vf32)normal);
    return __builtin_convertvector(((half | (x != x)) & 0x7FFF) | (((vi32)x >> 16) & 0x8000), vu16);
}

// Turns four vectors of steps into stored bytes: it clamps, rounds to even, and adds the zero point. No lane may be
// NaN.
INLINE vu8 vu8_from_steps(const vf32 steps[4], const armnb_format *format) {
    const vf32 rounder = vf32_splat(0x1.8p23f);  // adding this leaves the nearest integer in the low bits
    typedef int32_t sixteen_i32 __attribute__((vector_size(64)));
    typedef int16_t sixteen_i16 __attribute__((vector_size(32)));
    sixteen_i32 all;
    UNROLL for (int v = 0; v < 4; v++) {
        const vf32 clamped = vf32_at_most(vf32_at_least(steps[v], vf32_splat(format->low)), vf32_splat(format->high));
        const vi32 stored = (vi32)(clamped + rounder) + format->zero_point;
        memcpy((vi32 *)&all + v, &stored, sizeof stored);
    }
    // gcc narrows in vectors only one step at a time.
    return __builtin_convertvector(__builtin_convertvector(all, sixteen_i16), vu8);
}

INLINE vu8 vu8_look_up(const uint8_t table[256], vu8 x) {
    UNROLL for (int i = 0; i < 16; i++) x[i] = table[x[i]];
    return x;
}

// Widens sixteen bytes to 16-bit steps, as (byte ^ flip) - zero. The flip makes the byte unsigned.
INLINE void widen_16(int16_t *restrict to, const uint8_t *restrict from, uint8_t flip, int16_t zero) {
    for (int i = 0; i < 16; i++) to[i] = (int16_t)((from[i] ^ flip) - zero);
}
