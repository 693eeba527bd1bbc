// Matrix products on AVX-512: those of AVX2, with twice the lanes and twice the registers.
#include "../../ops/gemm.h"

INLINE void sum_pairs(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const int32_t *weights = packed;  // pairs of 16-bit steps
    for (size_t k = 0; k < depth; k += 2, weights += panel_vectors * LANES) {
        UNROLL for (int r = 0; r < rows; r++) {
            const __m512i x = (__m512i)vi32_splat(load_32_bits((const int16_t *)input[r] + k));
            UNROLL for (int v = 0; v < vectors; v++) {
                sums[r * vectors + v] += (vi32)_mm512_madd_epi16(x, (__m512i)vi32_load(weights + v * LANES));
#ifndef ARMNB_SIMDE
                __asm__(""
                        : "+v"(sums[r * vectors +
                                    v]));  // without this, the compiler does all the multiplies first, and spills
#endif
            }
        }
    }
}

GEMM(gemm_6x64, sum_by_broadcast, NULL, 6, 4)
GEMM(gemm_8x48, sum_by_broadcast, NULL, 8, 3)
GEMM(gemm_1x128, sum_by_broadcast, NULL, 1, 8)
GEMM(gemm_8x48c2, NULL, sum_pairs, 8, 3)

KERNEL_TABLE(gemm) = {
    GEMM_KERNEL("gemm_float", gemm_6x64, 1, float, float),
    GEMM_KERNEL("gemm_float", gemm_8x48, 1, float, float),
    GEMM_KERNEL("gemm_float", gemm_1x128, 1, float, float),
    GEMM_KERNEL("gemm_quantized", gemm_8x48c2, 2, int16_t, int16_t),
    END_OF_TABLE,
};
