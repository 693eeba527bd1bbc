// Finds the best of many scores, with a heap of keys.
//
// A key holds a score in its high half and an index in its low half, encoded so that a smaller key is better.
// Among equal scores, the lowest index therefore wins.
#pragma once
#include <math.h>

#include "common.h"

typedef uint64_t key;

// Returns an integer that sorts as the float does. As in numpy, NaN is the largest, and both zeros are equal.
INLINE uint32_t order_of(float x) {
    x += 0.0f;
    const uint32_t bits = (uint32_t)load_32_bits(&x);
    return isnan(x) ? UINT32_MAX : bits ^ (-(bits >> 31) | 0x80000000u);
}

INLINE key key_of(uint32_t order, size_t index) { return (key)order << 32 | index; }
INLINE size_t index_in(key of) { return (uint32_t)of; }

// Puts a key in place `at`, or as far below as it belongs. The top of the heap is its smallest key, or its largest.
INLINE void sift_down(key *heap, size_t count, size_t at, key sinking, const bool largest_on_top) {
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && (heap[child + 1] > heap[child]) == largest_on_top;
        if ((heap[child] > sinking) != largest_on_top) break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

INLINE void make_heap(key *keys, size_t count, const bool largest_on_top) {
    for (size_t at = count / 2; at-- > 0;) sift_down(keys, count, at, keys[at], largest_on_top);
}

// Removes the top of a heap of `count` keys, and returns it.
INLINE key pop(key *heap, size_t count, const bool largest_on_top) {
    const key top = heap[0];
    sift_down(heap, count - 1, 0, heap[count - 1], largest_on_top);
    return top;
}
