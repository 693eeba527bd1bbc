// AVX-512 (F, BW, DQ and VL): 32 registers of 16 floats. ../generic/isa.h says what each function does.
#pragma once
#ifdef ARMNB_SIMDE  // for testing on a CPU without it: SIMDe does the same with AVX2
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#undef _mm512_madd_epi16  // its alias in SIMDe 0.7.4 has the wrong operands
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#else
#include <immintrin.h>
#endif

#include "../../ops/common.h"

enum { LANES = 16 };

typedef float vf32 __attribute__((vector_size(64)));
typedef int32_t vi32 __attribute__((vector_size(64)));
typedef uint16_t vu16 __attribute__((vector_size(32)));
typedef uint8_t vu8 __attribute__((vector_size(64)));

INLINE vf32 vf32_splat(float x) { return _mm512_set1_ps(x); }
INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 sum) { return _mm512_fmadd_ps(a, b, sum); }
INLINE vf32 vf32_sqrt(vf32 x) { return _mm512_sqrt_ps(x); }
INLINE vf32 vf32_select(vi32 mask, vf32 yes, vf32 no) { return (vf32)((mask & (vi32)yes) | (~mask & (vi32)no)); }

// These instructions return their second operand if either is NaN.
INLINE vf32 vf32_at_least(vf32 x, vf32 bound) { return _mm512_max_ps(bound, x); }
INLINE vf32 vf32_at_most(vf32 x, vf32 bound) { return _mm512_min_ps(bound, x); }

INLINE __m256i half_of(vi32 x, const int upper) {
    return upper ? _mm512_extracti64x4_epi64((__m512i)x, 1) : _mm512_castsi512_si256((__m512i)x);
}

INLINE vf32 from_halves(__m256 low, __m256 high) {
    return (vf32)_mm512_inserti64x4(_mm512_castsi256_si512((__m256i)low), (__m256i)high, 1);
}

// These work on half a vector at a time, because Debian's version of SIMDe lacks the full-width instructions.
INLINE vf32 vf32_load_part(const float *from, size_t count) {
    const vi32 wanted = (vi32){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} < (int32_t)count;
    return from_halves(_mm256_maskload_ps(from, half_of(wanted, 0)), _mm256_maskload_ps(from + 8, half_of(wanted, 1)));
}

INLINE vi32 vi32_max(vi32 a, vi32 b) { return (vi32)_mm512_max_epi32((__m512i)a, (__m512i)b); }

INLINE int32_t vi32_largest(vi32 x) {
    int32_t largest = x[0];
    for (int lane = 1; lane < LANES; lane++) largest = x[lane] > largest ? x[lane] : largest;
    return largest;
}

#ifdef ARMNB_SIMDE
#define WIDEN_BYTES(sign, from)                                                   \
    (vi32) from_halves((__m256)_mm256_cvtep##sign##8_epi32(_mm_loadu_si64(from)), \
                       (__m256)_mm256_cvtep##sign##8_epi32(_mm_loadu_si64(from + 8)))
#define ROUND_TO_I32(x)                                                            \
    (__m512i) from_halves((__m256)_mm256_cvtps_epi32((__m256)half_of((vi32)x, 0)), \
                          (__m256)_mm256_cvtps_epi32((__m256)half_of((vi32)x, 1)))
#else
#define WIDEN_BYTES(sign, from) (vi32) _mm512_cvtep##sign##8_epi32(_mm_loadu_si128((const __m128i *)from))
#define ROUND_TO_I32(x) _mm512_cvtps_epi32(x)
#endif

INLINE void widen_16(int16_t *to, const uint8_t *from, uint8_t flip, int16_t zero) {
    for (size_t i = 0; i < 16; i++) to[i] = (int16_t)((from[i] ^ flip) - zero);
}

INLINE vi32 vi32_load_u8(const uint8_t *from) { return WIDEN_BYTES(u, from); }
INLINE vi32 vi32_load_i8(const int8_t *from) { return WIDEN_BYTES(i, from); }

INLINE vf32 vf32_from_f16(vu16 halves) {
    return from_halves(_mm256_cvtph_ps(_mm256_castsi256_si128((__m256i)halves)),
                       _mm256_cvtph_ps(_mm256_extracti128_si256((__m256i)halves, 1)));
}

INLINE vu16 f16_from_vf32(vf32 x) {
    return (vu16)_mm256_set_m128i(_mm256_cvtps_ph((__m256)half_of((vi32)x, 1), _MM_FROUND_TO_NEAREST_INT),
                                  _mm256_cvtps_ph((__m256)half_of((vi32)x, 0), _MM_FROUND_TO_NEAREST_INT));
}

// This follows the AVX2 version. The pack instructions work within each quarter of a register, so the result has to be
// put in order.
INLINE vu8 vu8_from_steps(const vf32 steps[4], const armnb_format *format) {
    __m512i rounded[4];
    UNROLL for (int v = 0; v < 4; v++) {
        const vf32 bounded = vf32_at_most(steps[v], vf32_splat(format->high));
        rounded[v] = ROUND_TO_I32(bounded);
    }
    const __m512i low = _mm512_set1_epi16((int16_t)format->low);
    const __m512i above_low = _mm512_packus_epi16(_mm512_subs_epi16(_mm512_packs_epi32(rounded[0], rounded[1]), low),
                                                  _mm512_subs_epi16(_mm512_packs_epi32(rounded[2], rounded[3]), low));
    const vi32 order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (vu8)_mm512_permutexvar_epi32((__m512i)order, above_low) +
           (uint8_t)((int32_t)format->low + format->zero_point);
}

// VPERMI2W looks into 64 words. So the table is taken as two halves of 64 pairs of bytes. Each word of `x` is an index.
typedef uint16_t thirty_two_words __attribute__((vector_size(64)));
INLINE thirty_two_words look_up_words(const uint8_t table[256], thirty_two_words x) {
    const __m512i pair = (__m512i)(x >> 1);
    const __m512i low = _mm512_permutex2var_epi16(_mm512_loadu_si512(table), pair, _mm512_loadu_si512(table + 64));
    const __m512i high =
        _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 128), pair, _mm512_loadu_si512(table + 192));
    const thirty_two_words found = (thirty_two_words)vf32_select((vi32)(x > 127), (vf32)high, (vf32)low);
    return (found >> ((x & 1) * 8)) & 255;
}

INLINE vu8 vu8_look_up(const uint8_t table[256], vu8 x) {
    const thirty_two_words pairs = (thirty_two_words)x;
    return (vu8)(look_up_words(table, pairs & 255) | look_up_words(table, pairs >> 8) << 8);
}
