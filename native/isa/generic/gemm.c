// Matrix products in portable C, sized for a CPU with 16 vector registers.
#include "../../ops/gemm.h"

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

GEMM(gemm_4x8, sum_by_broadcast, NULL, 4, 2)
GEMM(gemm_4x8c1, NULL, sum_steps, 4, 2)

KERNEL_TABLE(gemm) = {
    GEMM_KERNEL("gemm_float", gemm_4x8, 1, float, float),
    GEMM_KERNEL("gemm_quantized", gemm_4x8c1, 1, int16_t, int16_t),
    END_OF_TABLE,
};
