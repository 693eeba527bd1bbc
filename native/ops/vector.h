// Vectors for every instruction set: the few primitives of its isa.h, and what follows from them.
// + - * / and comparisons work on vectors as they do on numbers.
#pragma once
#include <math.h>

#include "isa.h"

typedef uint32_t vu32 __attribute__((vector_size(sizeof(vf32))));

// A vector at any address. With memcpy instead, gcc loads integers and then keeps two copies of them in registers.
typedef float unaligned_vf32 __attribute__((vector_size(sizeof(vf32)), aligned(1), may_alias));

INLINE vf32 vf32_load(const float *from) { return *(const unaligned_vf32 *)from; }

INLINE vi32 vi32_load(const int32_t *from) {
    vi32 x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void vf32_store(float *to, vf32 x) { *(unaligned_vf32 *)to = x; }

INLINE vi32 vi32_splat(int32_t x) { return (vi32){0} + x; }
INLINE vf32 vf32_from_i32(vi32 x) { return __builtin_convertvector(x, vf32); }
INLINE vf32 vf32_abs(vf32 x) { return (vf32)((vi32)x & INT32_MAX); }
INLINE vi32 vf32_is_nan(vf32 x) { return (vi32)(x != x); }

// Like numpy's maximum and minimum, these functions give NaN if either operand is NaN.
INLINE vf32 vf32_max(vf32 a, vf32 b) { return (vf32)((vi32)vf32_at_least(a, b) | vf32_is_nan(b)); }
INLINE vf32 vf32_min(vf32 a, vf32 b) { return (vf32)((vi32)vf32_at_most(a, b) | vf32_is_nan(b)); }

INLINE vf32 vf32_clamp(vf32 x, float low, float high) {
    return vf32_at_most(vf32_at_least(x, vf32_splat(low)), vf32_splat(high));
}

INLINE vf32 vf32_with_sign_of(vf32 size, vf32 x) { return (vf32)((vi32)vf32_abs(size) | ((vi32)x & INT32_MIN)); }

// Rounds to the nearest whole number, and rounds a half to the even one. From 2^23 up, a float has no fraction.
INLINE vf32 vf32_round(vf32 x) {
    const vf32 size = vf32_abs(x);
    return vf32_with_sign_of(vf32_select((vi32)(size < 0x1p23f), size + 0x1p23f - 0x1p23f, size), x);
}

// Adds a * b to a sum that stays in its register. An x86 multiply-add can also write its result over a factor. gcc
// often chooses that form, and then has to move the sums between registers, or to the stack.
INLINE void add_product(vf32 *sum, vf32 a, vf32 b) {
#if defined(__FMA__) && !defined(ARMNB_SIMDE)
    vf32 total = *sum;
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    *sum = total;
#else
    *sum = vf32_fma(a, b, *sum);
#endif
}

typedef float four_floats __attribute__((vector_size(4 * sizeof(float))));

// Adds the vector's groups of four lanes to each other.
INLINE four_floats fold_to_four(vf32 x) {
    four_floats parts[LANES / 4];
    memcpy(parts, &x, sizeof x);
    UNROLL for (int i = 1; i < LANES / 4; i++) parts[0] += parts[i];
    return parts[0];
}

INLINE float vf32_total(vf32 x) {
    const four_floats four = fold_to_four(x);
    return (four[0] + four[2]) + (four[1] + four[3]);
}

INLINE vi32 lane_numbers(void) {
    static const int32_t NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vi32_load(NUMBERS);
}

// Returns a mask that has all bits set in the first `count` lanes.
INLINE vi32 first_lanes(size_t count) { return (vi32)(lane_numbers() < (int32_t)min_size(count, LANES)); }

// Stores the first `size` bytes of a vector.
INLINE void store_part(void *to, vu8 x, size_t size) {
    uint8_t bytes[64];  // room for the most that copy_short can write
    memcpy(bytes, &x, sizeof x);
    copy_short(to, bytes, min_size(size, sizeof x));
}

INLINE void store_floats(float *to, vf32 x, size_t count) {
    count < LANES ? store_part(to, (vu8)x, count * sizeof(float)) : vf32_store(to, x);
}

// Loads one to seven bytes into the low end of a number, with loads that may overlap. This assumes a little-endian CPU.
INLINE uint64_t load_few_bytes(const uint8_t *from, size_t count) {
    if (count >= 4) {
        const uint64_t first = (uint32_t)load_32_bits(from), last = (uint32_t)load_32_bits(from + count - 4);
        return first | last << 8 * (count - 4);
    }
    return (uint64_t)from[0] | (uint64_t)from[count / 2] << 8 * (count / 2) |
           (uint64_t)from[count - 1] << 8 * (count - 1);
}

// Loads `count` elements of an 8-bit tensor as they are stored. It loads at most one vector.
INLINE vi32 load_stored(const uint8_t *from, size_t count, armnb_type type) {
    uint64_t words[8];  // room for the most that copy_short can write
    if (count < LANES) {
        // The CPU cannot pass several small stores on to one wide load, so the usual case puts its bytes together
        // first.
        words[0] = load_few_bytes(from, min_size(count, 7)), words[1] = 0;
        if (count >= 8) copy_short(words, from, count);
        from = (const uint8_t *)words;
    }
    return type == ARMNB_INT8 ? vi32_load_i8((const int8_t *)from) : vi32_load_u8(from);
}

// Loads `count` elements, and at most one vector. For a quantized tensor it subtracts the zero point.
INLINE vf32 load_elements(const void *from, size_t count, armnb_type type, int32_t zero_point) {
    if (type != ARMNB_FLOAT32) return vf32_from_i32(load_stored(from, count, type) - zero_point);
    return count < LANES ? vf32_load_part(from, count) : vf32_load(from);
}

// The reverse of load_elements, with the format's clamp. Four vectors narrow to one of bytes, so it takes four, and
// stores up to `count` lanes of the first `vectors`, each at its offset in bytes from `to`.
INLINE void store_vectors(char *to, const size_t offsets[4], const vf32 x[4], size_t vectors, size_t count,
                          const armnb_format *format, const bool quantized) {
    const vu8 bytes = quantized ? vu8_from_steps(x, format) : (vu8){0};
    UNROLL for (size_t i = 0; i < 4; i++) {
        if (i >= vectors) continue;
        const vf32 clamped = vf32_clamp(x[i], format->low, format->high);
        const size_t size = quantized ? 1 : sizeof(float);
        uint8_t lanes[64];
        memcpy(lanes, quantized ? (const char *)&bytes + i * LANES : (const char *)&clamped, LANES * size);
        if (count >= LANES) {
            memcpy(to + offsets[i], lanes, LANES * size);
        } else {
            copy_short(to + offsets[i], lanes, count * size);
        }
    }
}

// Channels are taken a vector at a time. The last vector moves back to overlap its neighbour instead of ending
// ragged, so only a tensor with fewer channels than lanes needs partial loads and stores.
INLINE size_t first_channel(size_t vector, size_t channels) {
    return channels < LANES ? 0 : min_size(vector * LANES, channels - LANES);
}
