// Integer matrix products with Armv8.6's matrix multiply. One row by itself stays with the dot product.
//
// SMMLA multiplies 2 rows of 8 bytes by 2 columns of 8 into a 2x2 block of sums: twice the work of an SDOT. So inside
// the loop, a register holds two channels of two pixels, and not four channels of one.
#include "../../ops/scaled.h"

INLINE vi32 low_halves(vi32 a, vi32 b) { return (vi32)vzip1q_s64((int64x2_t)a, (int64x2_t)b); }
INLINE vi32 high_halves(vi32 a, vi32 b) { return (vi32)vzip2q_s64((int64x2_t)a, (int64x2_t)b); }

// Eight terms. `x` has them for each pair of rows, and `blocks` is [pair of rows][pair of columns].
INLINE void add_eight(vi32 *blocks, const vi32 *x, const int8_t *weights, const int pairs, const int vectors) {
    UNROLL for (int c = 0; c < 2 * vectors; c++) {
        const int8x16_t w = vld1q_s8(weights + c * 16);
        UNROLL for (int p = 0; p < pairs; p++) {
            vi32 block = vmmlaq_s32(blocks[p * 2 * vectors + c], (int8x16_t)x[p], w);
            __asm__ volatile("" : "+w"(block));  // without this, gcc moves sums from register to register
            blocks[p * 2 * vectors + c] = block;
        }
    }
}

INLINE void sum_eights(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const int pairs = (rows + 1) / 2;
    const int8_t *weights = packed, *upper[MAX_TILE_ROWS], *lower[MAX_TILE_ROWS];
    vi32 blocks[MAX_TILE_VECTORS], first[MAX_TILE_ROWS], second[MAX_TILE_ROWS];
    UNROLL for (int p = 0; p < pairs; p++) {
        const int other = 2 * p + 1 < rows ? 2 * p + 1 : 2 * p;  // an odd row is paired with itself
        upper[p] = input[2 * p], lower[p] = input[other];
        UNROLL for (int v = 0; v < vectors; v++) {
            blocks[(p * vectors + v) * 2] = low_halves(sums[2 * p * vectors + v], sums[other * vectors + v]);
            blocks[(p * vectors + v) * 2 + 1] = high_halves(sums[2 * p * vectors + v], sums[other * vectors + v]);
        }
    }
    size_t k = 0;
    for (; k + 16 <= depth; k += 16, weights += 4 * panel_vectors * 16) {
        UNROLL for (int p = 0; p < pairs; p++) {
            const vi32 a = (vi32)vld1q_s8(upper[p] + k), b = (vi32)vld1q_s8(lower[p] + k);
            first[p] = low_halves(a, b), second[p] = high_halves(a, b);
        }
        add_eight(blocks, first, weights, pairs, vectors);
        add_eight(blocks, second, weights + 2 * panel_vectors * 16, pairs, vectors);
    }
    for (; k < depth; k += 8, weights += 2 * panel_vectors * 16) {
        UNROLL for (int p = 0; p < pairs; p++) first[p] =
            (vi32)vcombine_s8(vld1_s8(upper[p] + k), vld1_s8(lower[p] + k));
        add_eight(blocks, first, weights, pairs, vectors);
    }
    UNROLL for (int i = 0; i < rows * vectors; i++) {
        const vi32 *block = &blocks[(i / vectors / 2 * vectors + i % vectors) * 2];
        sums[i] = i / vectors % 2 ? high_halves(block[0], block[1]) : low_halves(block[0], block[1]);
    }
}

// The low halves of a register of weights are eight terms of two channels, and the high halves are the next eight.
INLINE void sum_nibbles(vi32 *sums, const void *const *input, const void *packed, size_t depth, TILE_SIZE) {
    const int pairs = (rows + 1) / 2;
    const uint8_t *weights = packed;
    vi32 blocks[MAX_TILE_VECTORS], first[MAX_TILE_ROWS], second[MAX_TILE_ROWS];
    UNROLL for (int i = 0; i < 2 * pairs * vectors; i++) blocks[i] = vi32_splat(0);
    UNROLL for (size_t k = 0; k < CHUNK_TERMS; k += 16, weights += 2 * panel_vectors * 16) {
        UNROLL for (int p = 0; p < pairs; p++) {
            const int8_t *upper = input[2 * p], *lower = input[2 * p + 1 < rows ? 2 * p + 1 : 2 * p];
            const vi32 a = (vi32)vld1q_s8(upper + k), b = (vi32)vld1q_s8(lower + k);
            first[p] = low_halves(a, b), second[p] = high_halves(a, b);
        }
        UNROLL for (int c = 0; c < 2 * vectors; c++) {
            UNROLL for (int p = 0; p < pairs; p++) {
                vi32 *block = &blocks[p * 2 * vectors + c];
                *block = vmmlaq_s32(*block, (int8x16_t)first[p], half_of_each_byte(weights + c * 16, false));
                *block = vmmlaq_s32(*block, (int8x16_t)second[p], half_of_each_byte(weights + c * 16, true));
            }
        }
    }
    UNROLL for (int i = 0; i < rows * vectors; i++) {
        const vi32 *block = &blocks[(i / vectors / 2 * vectors + i % vectors) * 2];
        sums[i] += i / vectors % 2 ? high_halves(block[0], block[1]) : low_halves(block[0], block[1]);
    }
    (void)depth;
}

GEMM(gemm_6x16c8, NULL, sum_eights, 6, 4)
SCALED(scaled8_6x16, sum_eights, 8, 6, 4)
SCALED(scaled4_4x8, sum_nibbles, 4, 4, 2)

KERNEL_TABLE(gemm) = {
    GEMM_KERNEL("gemm_quantized", gemm_6x16c8, 8, int8_t, int8_t),
    SCALED_KERNEL("scaled_8", scaled8_6x16, 8, int8_t),
    SCALED_KERNEL("scaled_4", scaled4_4x8, 8, int8_t),
    END_OF_TABLE,
};
