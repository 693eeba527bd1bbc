// Spreads a broadcast operand out, for one chunk of an elementwise layer's output.
#pragma once
#include "vector.h"

enum { CHUNK = 512 };

// Turns `count` stored elements into values to compute with. It may write a vector past them.
typedef void decoder(void *to, const void *from, size_t count, const armnb_format *format);

// Fills `buffer` with an operand's values, of `width` bytes each, for output elements [first, first + count).
INLINE void spread(void *buffer, const armnb_work *work, size_t operand, size_t first, size_t count, decoder decode,
                   const size_t width) {
    const armnb_elementwise *layer = work->params;
    const armnb_format *format = &layer->inputs[operand];
    const size_t *strides = layer->strides[operand], last = layer->rank - 1, size = element_size(format);
    const char *data = work->inputs[operand];
    if (layer->dense[operand]) {
        decode(buffer, data + first * size, count, format);
        return;
    }

    size_t index[ARMNB_MAX_RANK], offset = 0;
    for (size_t axis = last + 1; axis-- > 0; first /= layer->shape[axis]) {
        index[axis] = first % layer->shape[axis];
        offset += index[axis] * strides[axis];
    }
    // Along a first axis that is broadcast, the operand repeats: one period is read, and then doubled.
    size_t period = 1;
    for (size_t axis = strides[0] ? 0 : 1; axis <= last; axis++) period *= layer->shape[axis];
    const size_t unique = last ? min_size(period, count) : count;

    for (size_t done = 0; done < unique;) {
        const size_t run = min_size(layer->shape[last] - index[last], unique - done);
        void *to = (char *)buffer + done * width;
        decode(to, data + offset * size, strides[last] ? run : 1, format);
        if (!strides[last] && width == sizeof(float)) {
            const vf32 value = vf32_splat(*(float *)to);
            for (size_t i = 0; i < run; i += LANES) vf32_store((float *)to + i, value);
        } else if (!strides[last]) {
            for (size_t i = 1; i < run; i++) ((int64_t *)to)[i] = *(int64_t *)to;
        }
        done += run;
        offset -= index[last] * strides[last];
        index[last] = 0;
        for (size_t axis = last; axis-- > 0; index[axis] = 0) {
            offset += strides[axis];
            if (++index[axis] < layer->shape[axis]) break;
            offset -= index[axis] * strides[axis];
        }
    }
    for (size_t done = unique; done < count; done *= 2) {
        copy_bytes((char *)buffer + done * width, buffer, min_size(done, count - done) * width);
    }
}

// Whether every chunk sees the same values of this operand, as it does if that is one number.
INLINE bool is_same_for_all_chunks(const armnb_elementwise *layer, size_t operand) {
    size_t period = 1;
    for (size_t axis = 1; axis < layer->rank; axis++) period *= layer->shape[axis];
    return !layer->dense[operand] && layer->strides[operand][0] == 0 && CHUNK % period == 0;
}
