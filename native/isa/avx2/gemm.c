// Matrix products on AVX2.
//
// The integer kernels use VPMADDWD, which multiplies pairs of 16-bit values and adds each pair: exactly, unlike
// the faster VPMADDUBSW, whose sums saturate. A lane is one channel, so a tile ends without horizontal adds.
#include "../../ops/gemm.h"

INLINE __m256i broadcast_pair(const void *row, size_t k) {
    return _mm256_set1_epi32(load_32_bits((const int16_t *)row + k));
}

INLINE void add_products(vi32 *sum, __m256i inputs, __m256i weights) {
    vi32 total = *sum + (vi32)_mm256_madd_epi16(inputs, weights);
    __asm__("" : "+x"(total));  // or the compiler does all the multiplies first, and runs out of registers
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

// One row uses each weight once, so reading them is the cost: they stay bytes until they are loaded.
INLINE void sum_narrow_pairs(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const __m128i *weights = packed;
    for (size_t k = 0; k < depth; k += 2, weights += panel_vectors) {
        UNROLL for (int i = 0; i < rows * vectors; i++) {
            const __m256i widened = _mm256_cvtepi8_epi16(_mm_loadu_si128(weights + i % vectors));
            add_products(&sums[i], broadcast_pair(input[i / vectors], k), widened);
        }
    }
}

GEMM(gemm_6x16, sum_by_broadcast, NULL, 6, 2)
GEMM(gemm_4x24, sum_by_broadcast, NULL, 4, 3)
GEMM(gemm_1x64, sum_by_broadcast, NULL, 1, 8)
GEMM(gemm_6x16c2, NULL, sum_wide_pairs, 6, 2)
GEMM(gemm_1x64c2, NULL, sum_narrow_pairs, 1, 8)

KERNEL_TABLE(gemm) = {
    GEMM_KERNEL("gemm_float", gemm_6x16, 1, float, float),
    GEMM_KERNEL("gemm_float", gemm_4x24, 1, float, float),
    GEMM_KERNEL("gemm_float", gemm_1x64, 1, float, float),
    GEMM_KERNEL("gemm_quantized", gemm_6x16c2, 2, int16_t, int16_t),
    GEMM_KERNEL("gemm_quantized", gemm_1x64c2, 2, int16_t, int8_t),
    END_OF_TABLE,
};
