// Integer matrix products with AVX-512 VNNI, for the CPUs that have it on top of AVX-512.
//
// VPDPBUSD adds four products of an unsigned and a signed byte to each 32-bit lane, and unlike VPMADDUBSW, exactly.
#include "../../ops/scaled.h"

INLINE void sum_fours(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const int32_t *weights = packed;  // fours of bytes
    for (size_t k = 0; k < depth; k += 4, weights += panel_vectors * LANES) {
        UNROLL for (int r = 0; r < rows; r++) {
            const __m512i x = (__m512i)vi32_splat(load_32_bits((const uint8_t *)input[r] + k));
            UNROLL for (int v = 0; v < vectors; v++) {
                vi32 *sum = &sums[r * vectors + v];
                *sum = (vi32)_mm512_dpbusd_epi32((__m512i)*sum, x, (__m512i)vi32_load(weights + v * LANES));
#ifndef ARMNB_SIMDE
                __asm__("" : "+v"(*sum));  // without this, gcc copies each sum to another register and back
#endif
            }
        }
    }
}

// With 4-bit weights, those are the unsigned side.
INLINE void sum_nibbles(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const int32_t *weights = packed;
    UNROLL for (size_t k = 0; k < CHUNK_TERMS; k += 4) {
        UNROLL for (int v = 0; v < vectors; v++) {
            const vu32 both = (vu32)vi32_load(weights + (k / 8 * panel_vectors + v) * LANES);
            const __m512i codes = (__m512i)((k % 8 ? both >> 4 : both) & 0x0F0F0F0F);
            UNROLL for (int r = 0; r < rows; r++) {
                const __m512i x = (__m512i)vi32_splat(load_32_bits((const int8_t *)input[r] + k));
                vi32 *sum = &sums[r * vectors + v];
                *sum = (vi32)_mm512_dpbusd_epi32((__m512i)*sum, codes, x);
            }
        }
    }
    (void)depth;
}

GEMM(gemm_6x64c4, NULL, sum_fours, 6, 4)
GEMM(gemm_8x48c4, NULL, sum_fours, 8, 3)
GEMM(gemm_1x128c4, NULL, sum_fours, 1, 8)
SCALED(scaled8_6x64, sum_fours, 8, 6, 4)
SCALED(scaled4_3x64, sum_nibbles, 4, 3, 4)

KERNEL_TABLE(gemm) = {
    GEMM_KERNEL("gemm_quantized", gemm_6x64c4, 4, uint8_t, int8_t),
    GEMM_KERNEL("gemm_quantized", gemm_8x48c4, 4, uint8_t, int8_t),
    GEMM_KERNEL("gemm_quantized", gemm_1x128c4, 4, uint8_t, int8_t),
    SCALED_KERNEL("scaled_8", scaled8_6x64, 4, uint8_t),
    SCALED_KERNEL("scaled_4", scaled4_3x64, 4, int8_t),
    END_OF_TABLE,
};
