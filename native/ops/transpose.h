// Copies a small matrix to its transpose.
#pragma once
#include "common.h"

#if defined(__clang__)
#define PICK(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PICK(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){__VA_ARGS__})
#endif
#define LOW_OF_4 0, 4, 1, 5
#define HIGH_OF_4 2, 6, 3, 7
#define LOW_OF_8 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_OF_8 4, 12, 5, 13, 6, 14, 7, 15

// Defines a function that transposes a square in registers. Each round interleaves the upper rows with the lower ones.
#define SQUARE(function, type, side, rounds)                                                              \
    INLINE void function(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride) {        \
        typedef type line __attribute__((vector_size(side * sizeof(type))));                              \
        line rows[rounds + 1][side];                                                                      \
        UNROLL for (int i = 0; i < side; i++) memcpy(&rows[0][i], from + i * from_stride, sizeof(line));  \
        UNROLL for (int round = 0; round < rounds; round++) {                                             \
            UNROLL for (int i = 0; i < side / 2; i++) {                                                   \
                const line upper = rows[round][i], lower = rows[round][i + side / 2];                     \
                rows[round + 1][2 * i] = PICK(upper, lower, LOW_OF_##side);                               \
                rows[round + 1][2 * i + 1] = PICK(upper, lower, HIGH_OF_##side);                          \
            }                                                                                             \
        }                                                                                                 \
        UNROLL for (int i = 0; i < side; i++) memcpy(to + i * to_stride, &rows[rounds][i], sizeof(line)); \
    }

SQUARE(square_of_bytes, uint8_t, 8, 3)
SQUARE(square_of_halfwords, uint16_t, 8, 3)
SQUARE(square_of_words, uint32_t, 4, 2)

INLINE void one_by_one(char *restrict to, ptrdiff_t to_stride, const char *restrict from, ptrdiff_t from_stride,
                       ptrdiff_t rows, ptrdiff_t columns, const ptrdiff_t size) {
    for (ptrdiff_t r = 0; r < rows; r++) {
        for (ptrdiff_t c = 0; c < columns; c++)
            memcpy(to + r * to_stride + c * size, from + c * from_stride + r * size, (size_t)size);
    }
}

// to[row][column] = from[column][row], for elements of `size` bytes. The strides are those of the first index.
INLINE void transpose(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride, ptrdiff_t rows,
                      ptrdiff_t columns, const ptrdiff_t size) {
    const ptrdiff_t side = size == 4 ? 4 : 8;
    if (rows >= side && columns >= side) {
        // The last tile of a row or column moves back to overlap its neighbour.
        for (ptrdiff_t row = 0; row < rows; row += side) {
            for (ptrdiff_t column = 0; column < columns; column += side) {
                const ptrdiff_t r = row + side > rows ? rows - side : row,
                                c = column + side > columns ? columns - side : column;
                char *corner = to + r * to_stride + c * size;
                const char *source = from + c * from_stride + r * size;
                if (size == 1) square_of_bytes(corner, to_stride, source, from_stride);
                if (size == 2) square_of_halfwords(corner, to_stride, source, from_stride);
                if (size == 4) square_of_words(corner, to_stride, source, from_stride);
            }
        }
    } else if (columns == 3 && to_stride == 3 * size) {  // with constants, the compiler interleaves whole vectors
        one_by_one(to, 3 * size, from, from_stride, rows, 3, size);
    } else if (columns == 2 && to_stride == 2 * size) {
        one_by_one(to, 2 * size, from, from_stride, rows, 2, size);
    } else if (rows == 3 && from_stride == 3 * size) {
        one_by_one(to, to_stride, from, 3 * size, 3, columns, size);
    } else if (rows == 2 && from_stride == 2 * size) {
        one_by_one(to, to_stride, from, 2 * size, 2, columns, size);
    } else if (rows > columns) {
        for (ptrdiff_t c = 0; c < columns; c++)
            one_by_one(to + c * size, to_stride, from + c * from_stride, 0, rows, 1, size);
    } else {
        one_by_one(to, to_stride, from, from_stride, rows, columns, size);
    }
}
