// Matrix products in portable C, sized for a CPU with 16 vector registers.
#include "../../ops/scaled.h"

// Inputs and weights are steps in 16 bits.
INLINE void sum_steps(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const int16_t *weights = packed;
    int32_t totals[MAX_TILE_VECTORS * LANES];
    const int columns = vectors * LANES;
    memcpy(totals, sums, (size_t)(rows * columns) * sizeof *totals);
    for (size_t k = 0; k < depth; k++, weights += panel_vectors * LANES) {
        UNROLL for (int r = 0; r < rows; r++) {
            const int16_t x = ((const int16_t *)input[r])[k];
            for (int c = 0; c < columns; c++) totals[r * columns + c] += x * weights[c];
        }
    }
    memcpy(sums, totals, (size_t)(rows * columns) * sizeof *totals);
}

// Inputs are steps in 16 bits, and weights are bytes.
INLINE void sum_bytes(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const int8_t *weights = packed;
    for (size_t k = 0; k < depth; k++, weights += panel_vectors * LANES) {
        UNROLL for (int i = 0; i < rows * vectors; i++) {
            sums[i] += vi32_load_i8(weights + i % vectors * LANES) * ((const int16_t *)input[i / vectors])[k];
        }
    }
}

// Inputs are bytes, and each byte of the weights has two terms.
INLINE void sum_nibbles(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const uint8_t *weights = packed;
    for (size_t k = 0; k < depth; k += 2, weights += panel_vectors * LANES) {
        UNROLL for (int i = 0; i < rows * vectors; i++) {
            const vi32 both = vi32_load_u8(weights + i % vectors * LANES);
            const int8_t *x = (const int8_t *)input[i / vectors] + k;
            sums[i] += (both & 15) * x[0] + (both >> 4) * x[1];
        }
    }
}

GEMM(gemm_4x8, sum_by_broadcast, NULL, 4, 2)
GEMM(gemm_4x8c1, NULL, sum_steps, 4, 2)
SCALED(scaled8_4x8, sum_bytes, 8, 4, 2)
SCALED(scaled4_2x8, sum_nibbles, 4, 2, 2)

KERNEL_TABLE(gemm) = {
    GEMM_KERNEL("gemm_float", gemm_4x8, 1, float, float),
    GEMM_KERNEL("gemm_quantized", gemm_4x8c1, 1, int16_t, int16_t),
    SCALED_KERNEL("scaled_8", scaled8_4x8, 1, int16_t),
    SCALED_KERNEL("scaled_4", scaled4_2x8, 1, int8_t),
    END_OF_TABLE,
};
