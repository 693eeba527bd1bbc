// Copies a small matrix to its transpose.
#pragma once
#include "common.h"

typedef uint32_t four __attribute__((vector_size(16)));

#if defined(__clang__)
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (four){__VA_ARGS__})
#endif

INLINE void transpose_4x4(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride) {
    four in[4];
    UNROLL for (int i = 0; i < 4; i++) memcpy(&in[i], from + i * from_stride, sizeof(four));
    const four ab_low = PICK(in[0], in[1], 0, 4, 1, 5), ab_high = PICK(in[0], in[1], 2, 6, 3, 7);
    const four cd_low = PICK(in[2], in[3], 0, 4, 1, 5), cd_high = PICK(in[2], in[3], 2, 6, 3, 7);
    const four out[4] = {PICK(ab_low, cd_low, 0, 1, 4, 5), PICK(ab_low, cd_low, 2, 3, 6, 7),
                         PICK(ab_high, cd_high, 0, 1, 4, 5), PICK(ab_high, cd_high, 2, 3, 6, 7)};
    UNROLL for (int i = 0; i < 4; i++) memcpy(to + i * to_stride, &out[i], sizeof(four));
}

// to[row][column] = from[column][row], for elements of `size` bytes. The strides are those of the first index.
INLINE void transpose(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride, ptrdiff_t rows,
                      ptrdiff_t columns, const ptrdiff_t size) {
    if (size == 4 && rows >= 4 && columns >= 4) {
        // The last tile of a row or column moves back to overlap its neighbour.
        for (ptrdiff_t row = 0; row < rows; row += 4) {
            for (ptrdiff_t column = 0; column < columns; column += 4) {
                const ptrdiff_t r = row + 4 > rows ? rows - 4 : row, c = column + 4 > columns ? columns - 4 : column;
                transpose_4x4(to + r * to_stride + c * 4, to_stride, from + c * from_stride + r * 4, from_stride);
            }
        }
    } else if (rows > columns) {
        for (ptrdiff_t c = 0; c < columns; c++) {
            for (ptrdiff_t r = 0; r < rows; r++)
                memcpy(to + r * to_stride + c * size, from + c * from_stride + r * size, (size_t)size);
        }
    } else {
        for (ptrdiff_t r = 0; r < rows; r++) {
            for (ptrdiff_t c = 0; c < columns; c++)
                memcpy(to + r * to_stride + c * size, from + c * from_stride + r * size, (size_t)size);
        }
    }
}
