// Matrix products on plain NEON.
//
// NEON multiplies by one lane of a register, so one load of each input row serves several steps of the depth.
// A 6x16 tile fills all 32 registers: 24 sums, 6 inputs, and 2 for the weights that stream past.
#include "../../ops/scaled.h"

// A lane's number is part of the instruction, so it cannot be a function's parameter. The instruction is
// vfmaq_laneq_f32, written out because with no register to spare, gcc would move sums around and spill one.
#define FMA_BY_LANE(lane)                                                                  \
    UNROLL for (int v = 0; v < vectors; v++) {                                             \
        const float32x4_t w = vld1q_f32(weights + (lane * panel_vectors + v) * LANES);     \
        UNROLL for (int r = 0; r < rows; r++) {                                            \
            vf32 sum = sums[r * vectors + v];                                              \
            __asm__("fmla %0.4s, %1.4s, %2.s[" #lane "]" : "+w"(sum) : "w"(w), "w"(x[r])); \
            sums[r * vectors + v] = sum;                                                   \
        }                                                                                  \
    }

INLINE void sum_floats(vf32 *sums, const float *const *input, const float *weights, size_t depth, lookahead ahead,
                       TILE_SIZE) {
    float32x4_t x[MAX_TILE_ROWS];
    size_t k = 0;
    for (; k + 4 <= depth; k += 4, weights += 4 * panel_vectors * LANES) {
        if (rows > 1) look_ahead(&ahead, vectors);
        UNROLL for (int r = 0; r < rows; r++) x[r] = vld1q_f32(input[r] + k);
        FMA_BY_LANE(0) FMA_BY_LANE(1) FMA_BY_LANE(2) FMA_BY_LANE(3)
    }
    for (; k < depth; k++, weights += panel_vectors * LANES) {
        UNROLL for (int r = 0; r < rows; r++) x[r] = vld1q_dup_f32(input[r] + k);
        FMA_BY_LANE(0)
    }
}

// Loads eight weights of `size` bytes each, from number `at` on, and widens them to 16 bits.
INLINE int16x8_t load_steps(const char *weights, int at, const int size) {
    return size == 1 ? vmovl_s8(vld1_s8((const int8_t *)weights + at)) : vld1q_s16((const int16_t *)weights + at);
}

// SMLAL multiplies 16-bit steps into 32-bit sums, which is exact for any weights and zero points. It takes the low four
// weights of a register, and SMLAL2 takes the high four. Both are written out for the same reason as FMLA.
#define MLAL(instruction, total)                              \
    do {                                                      \
        vi32 sum = total;                                     \
        __asm__(instruction : "+w"(sum) : "w"(w), "x"(x[r])); \
        total = sum;                                          \
    } while (0)
#define MLAL_BY_LANE(lane)                                                                 \
    UNROLL for (int v = 0; v < vectors; v += 2) {                                          \
        const int16x8_t w = load_steps(weights, (lane * panel_vectors + v) * LANES, size); \
        UNROLL for (int r = 0; r < rows; r++) {                                            \
            vi32 *pair = &sums[r * vectors + v];                                           \
            MLAL("smlal %0.4s, %1.4h, %2.h[" #lane "]", pair[0]);                          \
            if (v + 1 < vectors) MLAL("smlal2 %0.4s, %1.8h, %2.h[" #lane "]", pair[1]);    \
        }                                                                                  \
    }

INLINE void sum_by_lanes(vi32 *sums, const void *const *input, const char *weights, size_t depth, const int size,
                         TILE_SIZE) {
    int16x8_t x[MAX_TILE_ROWS];
    size_t k = 0;
    for (; k + 8 <= depth; k += 8, weights += 8 * panel_vectors * LANES * size) {
        UNROLL for (int r = 0; r < rows; r++) x[r] = vld1q_s16((const int16_t *)input[r] + k);
        MLAL_BY_LANE(0)
        MLAL_BY_LANE(1) MLAL_BY_LANE(2) MLAL_BY_LANE(3) MLAL_BY_LANE(4) MLAL_BY_LANE(5) MLAL_BY_LANE(6) MLAL_BY_LANE(7)
    }
    for (; k < depth; k++, weights += panel_vectors * LANES * size) {
        UNROLL for (int r = 0; r < rows; r++) x[r] = vld1q_dup_s16((const int16_t *)input[r] + k);
        MLAL_BY_LANE(0)
    }
}

INLINE void sum_steps(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    sum_by_lanes(sums, input, packed, depth, sizeof(int16_t), TILE);
}

INLINE void sum_bytes(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    sum_by_lanes(sums, input, packed, depth, sizeof(int8_t), TILE);
}

// A product of a 4-bit weight and a byte is so small that a 16-bit lane holds a whole chunk's. So SMLAL can take eight
// at a time: a register of weights has four terms of four channels.
INLINE void sum_nibbles(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const uint8_t *weights = packed;
    int16x8_t left[MAX_TILE_VECTORS], right[MAX_TILE_VECTORS];
    UNROLL for (int i = 0; i < rows * vectors; i++) left[i] = right[i] = vdupq_n_s16(0);
    UNROLL for (size_t k = 0; k < CHUNK_TERMS; k += 4) {
        UNROLL for (int i = 0; i < rows * vectors; i++) {
            const int8x16_t codes = half_of_each_byte(weights + (k / 8 * panel_vectors + i % vectors) * 16, k % 8);
            const int8x16_t x = (int8x16_t)vdupq_n_s32(load_32_bits((const int8_t *)input[i / vectors] + k));
            left[i] = vmlal_s8(left[i], vget_low_s8(codes), vget_low_s8(x));
            right[i] = vmlal_high_s8(right[i], codes, x);
        }
    }
    UNROLL for (int i = 0; i < rows * vectors; i++) sums[i] = vpadalq_s16(sums[i], vpaddq_s16(left[i], right[i]));
    (void)depth;
}

GEMM(gemm_6x16, sum_floats, NULL, 6, 4)
GEMM(gemm_1x32, sum_floats, NULL, 1, 8)
GEMM(gemm_6x16c1, NULL, sum_steps, 6, 4)
GEMM(gemm_1x32c1, NULL, sum_steps, 1, 8)
SCALED(scaled8_5x16, sum_bytes, 8, 5, 4)
SCALED(scaled4_3x8, sum_nibbles, 4, 3, 2)

KERNEL_TABLE(gemm) = {
    GEMM_KERNEL("gemm_float", gemm_6x16, 1, float, float),
    GEMM_KERNEL("gemm_float", gemm_1x32, 1, float, float),
    GEMM_KERNEL("gemm_quantized", gemm_6x16c1, 1, int16_t, int16_t),
    GEMM_KERNEL("gemm_quantized", gemm_1x32c1, 1, int16_t, int16_t),
    SCALED_KERNEL("scaled_8", scaled8_5x16, 1, int16_t),
    SCALED_KERNEL("scaled_4", scaled4_3x8, 4, int8_t),
    END_OF_TABLE,
};
