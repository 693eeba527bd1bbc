// Matrix products on AVX2.
//
// The integer kernels use VPMADDWD, which multiplies pairs of 16-bit values and adds each pair: exactly, unlike
// the faster VPMADDUBSW, whose sums saturate. A lane is one channel, so a tile ends without horizontal adds.
#include "../../ops/scaled.h"

INLINE __m256i broadcast_pair(const void *row, size_t k) {
    return _mm256_set1_epi32(load_32_bits((const int16_t *)row + k));
}

INLINE void add_products(vi32 *sum, __m256i inputs, __m256i weights) {
    vi32 total = *sum + (vi32)_mm256_madd_epi16(inputs, weights);
    __asm__("" : "+x"(total));  // without this, the compiler does all the multiplies first, and runs out of registers
    *sum = total;
}

INLINE void sum_wide_pairs(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const __m256i *weights = packed;
    for (size_t k = 0; k < depth; k += 2, weights += panel_vectors) {
        UNROLL for (int r = 0; r < rows; r++) {
            const __m256i x = broadcast_pair(input[r], k);
            UNROLL for (int v = 0; v < vectors; v++) {
                add_products(&sums[r * vectors + v], x, _mm256_loadu_si256(weights + v));
            }
        }
    }
}

// Where reading the weights is the cost, as with one row, they stay bytes until they are loaded.
INLINE void sum_narrow_pairs(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const __m128i *weights = packed;
    for (size_t k = 0; k < depth; k += 2, weights += panel_vectors) {
        UNROLL for (int i = 0; i < rows * vectors; i++) {
            const __m256i widened = _mm256_cvtepi8_epi16(_mm_loadu_si128(weights + i % vectors));
            add_products(&sums[i], broadcast_pair(input[i / vectors], k), widened);
        }
    }
}

// Does sum_narrow_pairs for a panel of 16 columns. Four terms of such a panel fill one cache line, which is prefetched.
INLINE void sum_narrow_lines(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const int8_t *weights = packed;
    const void *rest[MAX_TILE_ROWS];
    for (size_t k = 0; k < depth; k += 4, weights += CACHE_LINE) {
        read_ahead(weights, rows);
        UNROLL for (int r = 0; r < rows; r++) rest[r] = (const int16_t *)input[r] + k;
        sum_narrow_pairs(sums, rest, weights, 2, TILE);
        UNROLL for (int r = 0; r < rows; r++) rest[r] = (const int16_t *)input[r] + k + 2;
        sum_narrow_pairs(sums, rest, weights + CACHE_LINE / 2, 2, TILE);
    }
}

// Here VPMADDUBSW is exact: the 16 products of a 4-bit weight and a byte that one of its lanes gets from a chunk
// cannot overflow 16 bits.
INLINE void sum_nibbles(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const __m256i *weights = packed, low_halves = _mm256_set1_epi8(15);
    __m256i pairs[MAX_TILE_VECTORS], codes[MAX_TILE_VECTORS];
    UNROLL for (size_t k = 0; k < CHUNK_TERMS; k += 4) {
        UNROLL for (int v = 0; v < vectors; v++) {
            const __m256i both = _mm256_loadu_si256(weights + k / 8 * panel_vectors + v);
            codes[v] = (k % 8 ? _mm256_srli_epi16(both, 4) : both) & low_halves;
        }
        UNROLL for (int i = 0; i < rows * vectors; i++) {
            const __m256i x = _mm256_set1_epi32(load_32_bits((const int8_t *)input[i / vectors] + k));
            __m256i total = _mm256_maddubs_epi16(codes[i % vectors], x);
            if (k > 0) total = _mm256_add_epi16(total, pairs[i]);
            __asm__ volatile("" : "+x"(total));  // without this, the compiler does all the multiplies first
            pairs[i] = total;
        }
    }
    UNROLL for (int i = 0; i < rows * vectors; i++) sums[i] += (vi32)_mm256_madd_epi16(pairs[i], _mm256_set1_epi16(1));
    (void)depth;
}

GEMM(gemm_6x16, sum_by_broadcast, NULL, 6, 2)
GEMM(gemm_4x24, sum_by_broadcast, NULL, 4, 3)
GEMM(gemm_1x64, sum_by_broadcast, NULL, 1, 8)
GEMM(gemm_6x16c2, NULL, sum_wide_pairs, 6, 2)
GEMM(gemm_1x64c2, NULL, sum_narrow_pairs, 1, 8)
SCALED(scaled8_6x16, sum_narrow_lines, 8, 6, 2)
SCALED(scaled4_4x16, sum_nibbles, 4, 4, 2)

KERNEL_TABLE(gemm) = {
    GEMM_KERNEL("gemm_float", gemm_6x16, 1, float, float),
    GEMM_KERNEL("gemm_float", gemm_4x24, 1, float, float),
    GEMM_KERNEL("gemm_float", gemm_1x64, 1, float, float),
    GEMM_KERNEL("gemm_quantized", gemm_6x16c2, 2, int16_t, int16_t),
    GEMM_KERNEL("gemm_quantized", gemm_1x64c2, 2, int16_t, int8_t),
    SCALED_KERNEL("scaled_8", scaled8_6x16, 2, int16_t),
    SCALED_KERNEL("scaled_4", scaled4_4x16, 4, int8_t),
    END_OF_TABLE,
};
