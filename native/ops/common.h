// This header has the small macros and functions that every kernel uses.
#pragma once
#include <stdbool.h>
#include <string.h>

#include "../armnb.h"

// An INLINE function with `const int` parameters is a template: each caller passes constants, the compiler
// unrolls the UNROLL loops over them, and arrays of vectors become registers.
#if defined(ARMNB_SANITIZE)  // checks in every copy of a template would take minutes to compile
#define INLINE static inline
#define UNROLL
#elif defined(__clang__)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#endif

// Hides where a pointer came from. Loads near it then use constant offsets, instead of a register for each.
#define OPAQUE(pointer) __asm__("" : "+r"(pointer))

// The build defines ISA (avx2) and ISA_NAME ("avx2").
#define TABLE_NAME(file, isa) armnb_##file##_##isa
#define TABLE_OF(file, isa) const armnb_kernel TABLE_NAME(file, isa)[]
#define KERNEL_TABLE(file) TABLE_OF(file, ISA)
#define KERNEL(what, called, ...) {.operation = what, .name = called, .isa = ISA_NAME, .lanes = LANES, __VA_ARGS__}
#define END_OF_TABLE {.operation = NULL}

// Defines a kernel that calls `body(work, begin, end, variant, type)` with its input's type as a constant.
#define FOR_EACH_TYPE(function, params_type, body, variant)                            \
    static void function(armnb_work *work, size_t begin, size_t end) {                 \
        switch (((const params_type *)work->params)->input.type) {                     \
            case ARMNB_FLOAT32: body(work, begin, end, variant, ARMNB_FLOAT32); break; \
            case ARMNB_INT8: body(work, begin, end, variant, ARMNB_INT8); break;       \
            default: body(work, begin, end, variant, ARMNB_UINT8); break;              \
        }                                                                              \
    }

INLINE size_t min_size(size_t a, size_t b) { return a < b ? a : b; }
INLINE size_t max_size(size_t a, size_t b) { return a > b ? a : b; }
INLINE size_t divide_up(size_t a, size_t b) { return (a + b - 1) / b; }
INLINE size_t round_up(size_t a, size_t b) { return divide_up(a, b) * b; }

INLINE size_t element_size(const armnb_format *format) {
    static const uint8_t SIZES[] = {
        [ARMNB_FLOAT32] = 4,  [ARMNB_INT8] = 1,  [ARMNB_UINT8] = 1,   [ARMNB_FLOAT16] = 2,
        [ARMNB_BFLOAT16] = 2, [ARMNB_INT16] = 2, [ARMNB_UINT16] = 2,  [ARMNB_INT32] = 4,
        [ARMNB_INT64] = 8,    [ARMNB_BOOL] = 1,  [ARMNB_FLOAT64] = 8,
    };
    return SIZES[format->type];
}

// Copies up to 64 bytes without calling memcpy. It makes two moves of a fixed size, which may overlap.
INLINE void copy_short(void *to, const void *from, size_t size) {
    UNROLL for (int shift = 5; shift >= 0; shift--) {
        const size_t piece = (size_t)1 << shift;
        if (size >= piece) {
            memcpy(to, from, piece);
            memcpy((char *)to + size - piece, (const char *)from + size - piece, piece);
            return;
        }
    }
}

INLINE void copy_bytes(void *to, const void *from, size_t size) {
    if (size <= 64) {
        copy_short(to, from, size);
    } else if (size <= 512) {
        for (size_t i = 0; i + 32 < size; i += 32) {
            char *piece = (char *)to + i;
            OPAQUE(piece);  // without this, the compiler turns the loop back into a call
            memcpy(piece, (const char *)from + i, 32);
        }
        memcpy((char *)to + size - 32, (const char *)from + size - 32, 32);
    } else {
        memcpy(to, from, size);
    }
}

// Returns how many cells a window spans, including the gaps that dilation leaves.
INLINE size_t span_of(const armnb_sweep *sweep) { return (sweep->kernel - 1) * sweep->dilation + 1; }

// Returns the input index that one tap of the window reads. Padding on either side gives an index >= sweep->size,
// since a negative one wraps around.
INLINE size_t input_index(const armnb_sweep *sweep, size_t position, size_t tap) {
    return position * sweep->stride + tap * sweep->dilation - sweep->before;
}

typedef struct {
    size_t begin, end;
} range;

// Returns the positions at which a window touches neither side's padding.
INLINE range inner_positions(const armnb_sweep *sweep) {
    const size_t span = span_of(sweep), right = sweep->before + sweep->size;
    const size_t end = right < span ? 0 : min_size((right - span) / sweep->stride + 1, sweep->count);
    return (range){divide_up(sweep->before, sweep->stride), end};
}

INLINE int32_t load_32_bits(const void *from) {
    int32_t bits;
    memcpy(&bits, from, sizeof bits);
    return bits;
}

// Returns element `at` of a tensor of int32 or int64.
INLINE int64_t load_index(const void *indices, size_t at, size_t size) {
    return size == sizeof(int32_t) ? ((const int32_t *)indices)[at] : ((const int64_t *)indices)[at];
}

INLINE void store_index(void *indices, size_t at, size_t size, int64_t index) {
    if (size == sizeof(int32_t)) {
        ((int32_t *)indices)[at] = (int32_t)index;
    } else {
        ((int64_t *)indices)[at] = index;
    }
}

INLINE void *address_of(void *const *bases, armnb_address address) {
    return (void *)((uintptr_t)bases[address.base] + address.offset);
}

enum { FOLLOWED_AT_ONCE = 2048 };  // elements; they stay in L1 from one fused step to the next

// Applies the elementwise layers that are fused behind a step to a range of its output.
static inline void finish_elements(const armnb_work *work, size_t begin, size_t end) {
    for (; begin < end; begin += FOLLOWED_AT_ONCE) {
        for (const armnb_step *step = work->then; step; step = step->then) {
            armnb_work in_place = {.params = step->params, .output = work->output};
            for (size_t i = 0; i < ARMNB_ELEMENTWISE_INPUTS; i++) {
                const armnb_address operand = step->inputs[i];
                in_place.inputs[i] = operand.base == ARMNB_OWN_OUTPUT ? work->output : address_of(work->bases, operand);
            }
            step->run(&in_place, begin, min_size(begin + FOLLOWED_AT_ONCE, end));
        }
    }
}

// Applies the fused elementwise layers to some channels of `count` pixels, which a kernel has just written.
static inline void finish_pixels(const armnb_work *work, size_t first, size_t count, range channels, size_t stride) {
    if (!work->then) return;
    if (channels.end - channels.begin == stride) {
        finish_elements(work, first * stride, (first + count) * stride);
        return;
    }
    for (size_t pixel = first; pixel < first + count; pixel++) {
        finish_elements(work, pixel * stride + channels.begin, pixel * stride + channels.end);
    }
}
