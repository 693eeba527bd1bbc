// Integer matrix products with Armv8.2's dot product. All other kernels are plain NEON's.
//
// SDOT adds four int8 products to each 32-bit lane, so with terms packed in fours the loop has the shape of the
// float one and does four times its work.
#include "../../ops/scaled.h"

// The instruction is vdotq_laneq_s32, written out because with no register to spare, gcc would spill a sum.
#define DOT_BY_LANE(lane)                                                                    \
    UNROLL for (int v = 0; v < vectors; v++) {                                               \
        const int8x16_t w = vld1q_s8(weights + (lane * panel_vectors + v) * 16);             \
        UNROLL for (int r = 0; r < rows; r++) {                                              \
            vi32 sum = sums[r * vectors + v];                                                \
            __asm__("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sum) : "w"(w), "w"(x[r])); \
            sums[r * vectors + v] = sum;                                                     \
        }                                                                                    \
    }

INLINE void sum_fours(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const int8_t *weights = packed;
    int8x16_t x[MAX_TILE_ROWS];
    size_t k = 0;
    for (; k + 16 <= depth; k += 16, weights += 4 * panel_vectors * 16) {
        UNROLL for (int r = 0; r < rows; r++) x[r] = vld1q_s8((const int8_t *)input[r] + k);
        DOT_BY_LANE(0) DOT_BY_LANE(1) DOT_BY_LANE(2) DOT_BY_LANE(3)
    }
    for (; k < depth; k += 4, weights += panel_vectors * 16) {
        UNROLL for (int r = 0; r < rows; r++) {
            const int8x8_t four = vreinterpret_s8_u8(load_four_bytes((const int8_t *)input[r] + k));
            x[r] = vcombine_s8(four, four);
        }
        DOT_BY_LANE(0)
    }
}

#define DOT_NIBBLES_BY_LANE(lane)                                                                       \
    UNROLL for (int v = 0; v < vectors; v++) {                                                          \
        const int8x16_t w = half_of_each_byte(weights + (lane / 2 * panel_vectors + v) * 16, lane % 2); \
        UNROLL for (int r = 0; r < rows; r++) {                                                         \
            sums[r * vectors + v] = vdotq_laneq_s32(sums[r * vectors + v], w, x[r], lane);              \
        }                                                                                               \
    }

INLINE void sum_nibbles(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const uint8_t *weights = packed;
    int8x16_t x[MAX_TILE_ROWS];
    UNROLL for (size_t k = 0; k < CHUNK_TERMS; k += 16, weights += 2 * panel_vectors * 16) {
        UNROLL for (int r = 0; r < rows; r++) x[r] = vld1q_s8((const int8_t *)input[r] + k);
        DOT_NIBBLES_BY_LANE(0) DOT_NIBBLES_BY_LANE(1) DOT_NIBBLES_BY_LANE(2) DOT_NIBBLES_BY_LANE(3)
    }
    (void)depth;
}

GEMM(gemm_6x16c4, NULL, sum_fours, 6, 4)
GEMM(gemm_1x32c4, NULL, sum_fours, 1, 8)
SCALED(scaled8_5x16, sum_fours, 8, 5, 4)
SCALED(scaled4_4x8, sum_nibbles, 4, 4, 2)

KERNEL_TABLE(gemm) = {
    GEMM_KERNEL("gemm_quantized", gemm_6x16c4, 4, int8_t, int8_t),
    GEMM_KERNEL("gemm_quantized", gemm_1x32c4, 4, int8_t, int8_t),
    SCALED_KERNEL("scaled_8", scaled8_5x16, 4, int8_t),
    SCALED_KERNEL("scaled_4", scaled4_4x8, 4, int8_t),
    END_OF_TABLE,
};
