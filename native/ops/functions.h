// Transcendental functions on vectors, good to a few units in the last place.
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

// Returns e^x - 1 for x <= 0, and stays accurate near 0.
INLINE vf32 vf32_expm1_negative(vf32 x) {
    vi32 n;
    const vf32 fraction = reduce_exponent(vf32_clamp(x, -80, 0), &n);
    return vf32_fma(power_of_two(n), fraction, power_of_two(n) - 1.0f);
}

INLINE vf32 vf32_tanh(vf32 x) {
    const vf32 e = vf32_expm1_negative(-2 * vf32_abs(x));
    return vf32_with_sign_of(e / (e + 2), x);
}

// Coefficients run from the highest power down.
INLINE vf32 polynomial(vf32 x, const float *coefficients, const int count) {
    vf32 sum = vf32_splat(coefficients[0]);
    UNROLL for (int i = 1; i < count; i++) sum = vf32_fma(sum, x, vf32_splat(coefficients[i]));
    return sum;
}

// Returns e^x in half the instructions of vf32_exp. A result below 2e-38 becomes 0, and one above 2e38 becomes
// infinite, which does no harm in a sum or a denominator.
INLINE vf32 vf32_exp_fast(vf32 x) {
    static const float FITTED[] = {0.00829028323f, 0.0418981001f, 0.166676376f, 0.499991483f, 0.999999707f, 1};
    const vf32 rounder =
        vf32_splat(0x1.8p23f + 127);  // leaves a float's exponent for the nearest integer in the low bits
    x = vf32_clamp(x, -88, 89);
    const vf32 shifted = vf32_fma(x, vf32_splat(1.44269504f), rounder), whole = shifted - rounder;
    const vf32 r = vf32_fma(whole, vf32_splat(2.12194440e-4f), vf32_fma(whole, vf32_splat(-0.693359375f), x));
    return polynomial(r, FITTED, 6) * (vf32)((vu32)shifted << 23);
}

INLINE vf32 vf32_sigmoid(vf32 x) { return 1 / (1 + vf32_exp_fast(-x)); }

// Approximates erf as x P(x^2) / Q(x^2). The polynomials were fitted up to where erf rounds to 1, and their relative
// error is at most 5e-7.
INLINE vf32 vf32_erf(vf32 x) {
    static const float P[] = {2.05008759e-6f, 2.84883184e-4f, 3.76562949e-3f,
                              5.27487629e-2f, 0.190406734f,   1.12837915f};
    static const float Q[] = {3.80917422e-5f, 1.16253887e-3f, 1.49692418e-2f, 0.114109226f, 0.502076316f, 1};
    const vf32 square = x * x, fitted = x * polynomial(square, P, 6) / polynomial(square, Q, 6);
    return vf32_select((vi32)(square > 3.92f * 3.92f), vf32_with_sign_of(vf32_splat(1), x), fitted);
}

// With x = m 2^n and m near 1, log x = n log 2 + 2 atanh((m - 1) / (m + 1)).
INLINE vf32 vf32_log(vf32 x) {
    static const float SERIES[] = {2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2};
    const int32_t root_half = 0x3F3504F3;
    const vi32 subnormal = (vi32)(x < 0x1p-126f);
    const vi32 above = (vi32)vf32_abs(vf32_select(subnormal, x * 0x1p23f, x)) - root_half;
    const vf32 m = (vf32)((above & 0x7FFFFF) + root_half), n = vf32_from_i32((above >> 23) - (subnormal & 23));
    const vf32 s = (m - 1) / (m + 1);
    const vf32 result = vf32_fma(n, vf32_splat(0.693147181f), s * polynomial(s * s, SERIES, 5));
    const vf32 special = vf32_select((vi32)(x == 0), vf32_splat(-INFINITY), (vf32)((vi32)x | (vi32)(x < 0)));
    return vf32_select((vi32)(x > 0) & (vi32)(x < INFINITY), result, special);
}

// Functions that no model spends its time in come from the C library, a lane at a time.
INLINE vf32 by_lane(float function(float), vf32 x) {
    for (int lane = 0; lane < LANES; lane++) x[lane] = function(x[lane]);
    return x;
}

// The sine, or the cosine, which is the sine a quarter turn later. x is split into n quarter turns and a small rest.
INLINE vf32 vf32_sine(vf32 x, const bool is_cosine) {
    // A quarter turn in four parts. The first three have so few bits that their products are exact, up to that limit.
    static const float QUARTER[] = {0x1.92p0f, 0x1.fb4p-12f, 0x1.444p-24f, 0x1.68c234p-39f}, LIMIT = 8192;
    static const float SINE[] = {1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6, 1};
    static const float COSINE[] = {-1.0f / 3628800, 1.0f / 40320, -1.0f / 720, 1.0f / 24, -1.0f / 2, 1};
    if (vi32_largest(~(vi32)(vf32_abs(x) < LIMIT) & 1)) return by_lane(is_cosine ? cosf : sinf, x);
    const vf32 shifted = x * 0.636619772f + 0x1.8p23f, turns = shifted - 0x1.8p23f;
    UNROLL for (int i = 0; i < 4; i++) x -= turns * QUARTER[i];
    const vi32 n = (vi32)shifted + (is_cosine ? 1 : 0);
    const vf32 size = vf32_select(-(n & 1), polynomial(x * x, COSINE, 6), x * polynomial(x * x, SINE, 5));
    return (vf32)((vu32)size ^ (vu32)(n & 2) << 30);
}

// Returns the arctangent as 0, 45 or 90 degrees, plus a small angle whose series converges quickly.
INLINE vf32 vf32_atan(vf32 x) {
    static const float SERIES[] = {1.0f / 17, -1.0f / 15, 1.0f / 13, -1.0f / 11, 1.0f / 9,
                                   -1.0f / 7, 1.0f / 5,   -1.0f / 3, 1};
    const vf32 size = vf32_abs(x), one = vf32_splat(1);
    const vi32 is_flat = (vi32)(size < 0.414213562f), is_steep = (vi32)(size > 2.41421356f);
    const vf32 rest = vf32_select(is_flat, size, vf32_select(is_steep, -one, size - 1)) /
                      vf32_select(is_flat, one, vf32_select(is_steep, size, size + 1));
    const vf32 angle =
        vf32_select(is_flat, vf32_splat(0), vf32_select(is_steep, one * 1.57079633f, one * 0.785398163f));
    return vf32_with_sign_of(angle + rest * polynomial(rest * rest, SERIES, 9), x);
}
