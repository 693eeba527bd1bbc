// AVX2 with FMA: 16 registers of 8 floats. ../generic/isa.h says what each function does.
#pragma once
#include <immintrin.h>

#include "../../ops/common.h"

enum { LANES = 8 };

typedef float vf32 __attribute__((vector_size(32)));
typedef int32_t vi32 __attribute__((vector_size(32)));
typedef uint16_t vu16 __attribute__((vector_size(16)));
typedef uint8_t vu8 __attribute__((vector_size(32)));

INLINE vf32 vf32_splat(float x) { return _mm256_set1_ps(x); }
INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 sum) { return _mm256_fmadd_ps(a, b, sum); }
INLINE vf32 vf32_sqrt(vf32 x) { return _mm256_sqrt_ps(x); }
INLINE vf32 vf32_select(vi32 mask, vf32 yes, vf32 no) { return _mm256_blendv_ps(no, yes, (vf32)mask); }

// These instructions return their second operand if either is NaN.
INLINE vf32 vf32_at_least(vf32 x, vf32 bound) { return _mm256_max_ps(bound, x); }
INLINE vf32 vf32_at_most(vf32 x, vf32 bound) { return _mm256_min_ps(bound, x); }

INLINE vf32 vf32_load_part(const float *from, size_t count) {
    return _mm256_maskload_ps(from, (__m256i)((vi32){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
}

INLINE vi32 vi32_max(vi32 a, vi32 b) { return (vi32)_mm256_max_epi32((__m256i)a, (__m256i)b); }

INLINE int32_t vi32_largest(vi32 x) {
    __m128i half = _mm_max_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
    half = _mm_max_epi32(half, _mm_shuffle_epi32(half, _MM_SHUFFLE(1, 0, 3, 2)));
    return _mm_cvtsi128_si32(_mm_max_epi32(half, _mm_shuffle_epi32(half, _MM_SHUFFLE(2, 3, 0, 1))));
}

INLINE vi32 vi32_load_u8(const uint8_t *from) { return (vi32)_mm256_cvtepu8_epi32(_mm_loadu_si64(from)); }
INLINE vi32 vi32_load_i8(const int8_t *from) { return (vi32)_mm256_cvtepi8_epi32(_mm_loadu_si64(from)); }

INLINE vf32 vf32_from_f16(vu16 halves) { return _mm256_cvtph_ps((__m128i)halves); }
INLINE vu16 f16_from_vf32(vf32 x) { return (vu16)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT); }

INLINE vu8 vu8_from_steps(const vf32 steps[4], const armnb_format *format) {
    // Conversion overflows to the lowest integer, so only the upper bound has to be applied in float.
    __m256i rounded[4];
    UNROLL for (int v = 0; v < 4; v++) rounded[v] =
        _mm256_cvtps_epi32(vf32_at_most(steps[v], vf32_splat(format->high)));

    // Counted from the lower bound, steps are unsigned bytes: the saturating packs apply that bound.
    const __m256i low = _mm256_set1_epi16((int16_t)format->low);
    const __m256i above_low = _mm256_packus_epi16(_mm256_subs_epi16(_mm256_packs_epi32(rounded[0], rounded[1]), low),
                                                  _mm256_subs_epi16(_mm256_packs_epi32(rounded[2], rounded[3]), low));
    const __m256i in_order = _mm256_permutevar8x32_epi32(above_low, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    return (vu8)in_order + (uint8_t)((int32_t)format->low + format->zero_point);
}

INLINE vu8 vu8_look_up(const uint8_t table[256], vu8 x) {
    // A shuffle looks into 16 entries, and gives 0 if the index's top bit is set: which the addition brings about
    // for every byte that belongs to another sixteenth of the table.
    __m256i found = _mm256_setzero_si256();
    for (int part = 0; part < 16; part++, x -= 16) {
        const __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table + part));
        found |= _mm256_shuffle_epi8(entries, _mm256_adds_epu8((__m256i)x, _mm256_set1_epi8(0x70)));
    }
    return (vu8)found;
}

INLINE void widen_16(int16_t *to, const uint8_t *from, uint8_t flip, int16_t zero) {
    const __m128i bytes = _mm_loadu_si128((const __m128i *)from) ^ _mm_set1_epi8((char)flip);
    _mm256_storeu_si256((__m256i *)to, _mm256_sub_epi16(_mm256_cvtepu8_epi16(bytes), _mm256_set1_epi16(zero)));
}
