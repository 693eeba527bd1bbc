// Elementwise layers on plain integers and bools. They compute in 64 bits, and storing wraps as numpy does.
#include "broadcast.h"

// Returns whether the operands were all valid.
typedef bool chunk_function(int64_t *x, const int64_t *y, const int64_t *z, size_t count);

#define FOR_INTEGER_TYPES(X) \
    X(ARMNB_INT8, int8_t)    \
    X(ARMNB_UINT8, uint8_t)  \
    X(ARMNB_INT16, int16_t) X(ARMNB_UINT16, uint16_t) X(ARMNB_INT32, int32_t) X(ARMNB_INT64, int64_t)

static void widen(void *buffer, const void *from, size_t count, const armnb_format *format) {
    int64_t *to = buffer;
#define WIDEN(type, c_type)                                                   \
    case type:                                                                \
        for (size_t i = 0; i < count; i++) to[i] = ((const c_type *)from)[i]; \
        break;
    switch (format->type) {
        FOR_INTEGER_TYPES(WIDEN)
        default:
            for (size_t i = 0; i < count; i++) to[i] = ((const uint8_t *)from)[i] != 0;
    }
}

static void narrow(void *to, const int64_t *from, size_t count, const armnb_format *format) {
#define NARROW(type, c_type)                                                    \
    case type:                                                                  \
        for (size_t i = 0; i < count; i++) ((c_type *)to)[i] = (c_type)from[i]; \
        break;
    switch (format->type) {
        FOR_INTEGER_TYPES(NARROW)
        default:
            for (size_t i = 0; i < count; i++) ((uint8_t *)to)[i] = from[i] != 0;
    }
}

static void in_chunks(armnb_work *work, size_t begin, size_t end, chunk_function *function) {
    const armnb_elementwise *layer = work->params;
    int64_t buffers[3][CHUNK];
    for (size_t first = begin; first < end; first += CHUNK) {
        const size_t count = min_size(CHUNK, end - first);
        for (size_t i = 0; i < 3 && work->inputs[i]; i++)
            spread(buffers[i], work, i, first, count, widen, sizeof(int64_t));
        if (!function(buffers[0], buffers[work->inputs[1] ? 1 : 0], buffers[work->inputs[2] ? 2 : 0], count)) {
            work->status = ARMNB_BAD_DATA;
            return;
        }
        narrow((char *)work->output + first * element_size(&layer->output), buffers[0], count, &layer->output);
    }
}

// Signed overflow is undefined in C, and on x86 the lowest integer over -1 traps.
#define WRAPPING(x, sign, y) (int64_t)((uint64_t)(x)sign(uint64_t)(y))
INLINE int64_t quotient(int64_t x, int64_t y) { return y == -1 ? WRAPPING(0, -, x) : x / y; }
INLINE int64_t rest(int64_t x, int64_t y) { return y == -1 ? 0 : x % y; }
INLINE bool rounded_up(int64_t x, int64_t y) { return rest(x, y) != 0 && (x < 0) != (y < 0); }

INLINE int64_t power(int64_t base, int64_t exponent) {
    int64_t result = 1;
    for (; exponent; exponent /= 2, base = WRAPPING(base, *, base)) {
        if (exponent % 2) result = WRAPPING(result, *, base);
    }
    return result;
}

// A name, what the operands x, y and z must satisfy, and the result.
// clang-format off
#define OPERATIONS(X)                                                   \
    X(add, true, WRAPPING(x, +, y))                                     \
    X(sub, true, WRAPPING(x, -, y))                                     \
    X(mul, true, WRAPPING(x, *, y))                                     \
    X(div, y != 0, quotient(x, y))                                      \
    X(floordiv, y != 0, quotient(x, y) - rounded_up(x, y))              \
    X(truncmod, y != 0, rest(x, y))                                     \
    X(floormod, y != 0, rest(x, y) + (rounded_up(x, y) ? y : 0))        \
    X(power, y >= 0, power(x, y))                                       \
    X(sqdiff, true, power(WRAPPING(x, -, y), 2))                        \
    X(maximum, true, x > y ? x : y)                                     \
    X(minimum, true, x < y ? x : y)                                     \
    X(equal, true, x == y)                                              \
    X(notequal, true, x != y)                                           \
    X(greater, true, x > y)                                             \
    X(greaterorequal, true, x >= y)                                     \
    X(less, true, x < y)                                                \
    X(lessorequal, true, x <= y)                                        \
    X(logicaland, true, x && y)                                         \
    X(logicalor, true, x || y)                                          \
    X(logicalnot, true, !x)                                             \
    X(select, true, x ? y : z)                                          \
    X(copy, true, x)                                                    \
    X(abs, true, x < 0 ? WRAPPING(0, -, x) : x)                         \
    X(neg, true, WRAPPING(0, -, x))                                     \
    X(sign, true, (x > 0) - (x < 0))
// clang-format on

#define DEFINE(name, condition, expression)                                                     \
    static bool name##_chunk(int64_t *xs, const int64_t *ys, const int64_t *zs, size_t count) { \
        for (size_t i = 0; i < count; i++) {                                                    \
            const int64_t x = xs[i], y = ys[i], z = zs[i];                                      \
            if ((void)y, (void)z, !(condition)) return false;                                   \
            xs[i] = expression;                                                                 \
        }                                                                                       \
        return true;                                                                            \
    }                                                                                           \
    static void name##_run(armnb_work *work, size_t begin, size_t end) { in_chunks(work, begin, end, name##_chunk); }
#define LIST(name, condition, expression) KERNEL("integer_" #name, #name, .run = name##_run),

OPERATIONS(DEFINE)

KERNEL_TABLE(integers) = {OPERATIONS(LIST) END_OF_TABLE};
