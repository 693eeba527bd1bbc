// TopK along the last axis. A heap holds the best k so far with the worst on top, which most values fail to beat.
#include "ranking.h"
#include "vector.h"

static size_t scratch_size(const void *params) { return ((const armnb_rows *)params)->k * sizeof(key); }

INLINE key key_at(const void *row, size_t i, uint32_t flip, const armnb_type type) {
    const uint32_t order = type == ARMNB_FLOAT32 ? order_of(((const float *)row)[i])
                           : type == ARMNB_INT8  ? (uint32_t)(((const int8_t *)row)[i] + 128)
                                                 : ((const uint8_t *)row)[i];
    return key_of(order ^ flip, i);
}

// Returns whether no float of a vector can beat `worst`.
INLINE bool all_lose(const float *from, float worst, bool wants_largest) {
    const vi32 loses = wants_largest ? (vi32)(vf32_load(from) <= worst) : (vi32)(vf32_load(from) >= worst);
    return vi32_largest(loses) == -1;
}

INLINE void rank_rows(armnb_work *work, size_t begin, size_t end, const int unused, const armnb_type type) {
    const armnb_rows layer = *(const armnb_rows *)work->params;
    const size_t k = layer.k, size = type == ARMNB_FLOAT32 ? sizeof(float) : 1;
    const uint32_t flip = layer.wants_largest ? UINT32_MAX : 0;
    key *heap = work->scratch;
    for (size_t item = begin; item < end; item++) {
        const void *row = (const char *)work->inputs[0] + item * layer.length * size;
        for (size_t i = 0; i < k; i++) heap[i] = key_at(row, i, flip, type);
        make_heap(heap, k, true);
        for (size_t first = k; first < layer.length; first += LANES) {
            const size_t last = min_size(first + LANES, layer.length);
            const float *floats = row;
            if (type == ARMNB_FLOAT32 && last - first == LANES &&
                all_lose(floats + first, floats[index_in(heap[0])], layer.wants_largest))
                continue;
            for (size_t i = first; i < last; i++) {
                const key candidate = key_at(row, i, flip, type);
                if (candidate < heap[0]) sift_down(heap, k, 0, candidate, true);
            }
        }
        for (size_t place = k; place-- > 0;) {
            const size_t index = index_in(pop(heap, place + 1, true));
            memcpy((char *)work->output + (item * k + place) * size, (const char *)row + index * size, size);
            store_index(work->more_outputs[0], item * k + place, layer.index_size, (int64_t)index);
        }
    }
    (void)unused;
}

FOR_EACH_TYPE(top_k, armnb_rows, rank_rows, 0)

KERNEL_TABLE(top_k) = {
    KERNEL("top_k", "top_k", .run = top_k, .scratch_size = scratch_size),
    END_OF_TABLE,
};
