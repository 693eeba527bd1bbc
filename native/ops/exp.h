// The exponential function on vectors, good to a few units in the last place.
#pragma once
#include "vector.h"

// Splits x into n ln 2 + r, with |r| <= ln 2 / 2, and returns e^r - 1.
INLINE vf32 reduce_exponent(vf32 x, vi32 *n) {
    const vf32 rounder = vf32_splat(0x1.8p23f);  // adding this leaves the nearest integer in the low bits
    const vf32 shifted = vf32_fma(x, vf32_splat(1.44269504f), rounder);
    const vf32 whole = shifted - rounder;
    *n = ((vi32)shifted & 0x7FFFFF) - 0x400000;

    // ln 2 in two parts; the first has so few bits that its product is exact.
    vf32 r = vf32_fma(whole, vf32_splat(-0.693359375f), x);
    r = vf32_fma(whole, vf32_splat(2.12194440e-4f), r);

    static const float TAYLOR[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2};
    vf32 series = vf32_splat(1.0f / 5040);
    UNROLL for (int i = 0; i < 5; i++) series = vf32_fma(series, r, vf32_splat(TAYLOR[i]));
    return vf32_fma(series * r, r, r);
}

INLINE vf32 power_of_two(vi32 n) { return (vf32)(((n + 127) & 0xFF) << 23); }

INLINE vf32 vf32_exp(vf32 x) {
    vi32 n;
    const vf32 fraction = reduce_exponent(vf32_clamp(x, -105, 89), &n) + 1.0f;
    // In two factors, so that results may overflow to infinity and fade through the subnormals.
    return fraction * power_of_two(n >> 1) * power_of_two(n - (n >> 1));
}

// e^x - 1 for x <= 0, which stays accurate near 0.
INLINE vf32 vf32_expm1_negative(vf32 x) {
    vi32 n;
    const vf32 fraction = reduce_exponent(vf32_clamp(x, -80, 0), &n);
    return vf32_fma(power_of_two(n), fraction, power_of_two(n) - 1.0f);
}
