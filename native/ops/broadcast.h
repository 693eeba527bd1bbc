// Spreads a broadcast operand out, for one chunk of an elementwise layer's output.
#pragma once
#include "vector.h"

enum { CHUNK = 512 };

// Turns `count` stored elements into values to compute with. It may write a vector past them.
typedef void decoder(void *to, const void *from, size_t count, const armnb_format *format);

// Writes a value of 4 or 8 bytes `count` times. It may write a vector past them.
INLINE void repeat(char *to, const char *value, size_t count, const size_t width) {
    if (width == sizeof(float)) {
        const vf32 copies = (vf32)vi32_splat(load_32_bits(value));
        for (size_t i = 0; i < count; i += LANES) vf32_store((float *)to + i, copies);
    } else {
        for (size_t i = 0; i < count; i++) memcpy(to + i * width, value, width);
    }
}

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
        if (strides[last]) {
            decode((char *)buffer + done * width, data + offset * size, run, format);
            done += run;
        } else {
            // Each value fills a row. The values of the following rows usually lie next to it, and are decoded with it.
            const size_t wanted = 1 + divide_up(unique - done - run, layer->shape[last]);
            const size_t rows =
                last && strides[last - 1] == 1 ? min_size(wanted, layer->shape[last - 1] - index[last - 1]) : 1;
            int64_t values[CHUNK + ARMNB_WIDEST_VECTOR];
            decode(values, data + offset * size, rows, format);
            for (size_t row = 0, length = run; row < rows; row++) {
                repeat((char *)buffer + done * width, (char *)values + row * width, length, width);
                done += length;
                length = min_size(layer->shape[last], unique - done);
            }
            if (rows > 1) index[last - 1] += rows - 1, offset += rows - 1;
        }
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

// Returns whether every chunk sees the same values of this operand, as when the operand is a single number.
INLINE bool is_same_for_all_chunks(const armnb_elementwise *layer, size_t operand) {
    size_t period = 1;
    for (size_t axis = 1; axis < layer->rank; axis++) period *= layer->shape[axis];
    return !layer->dense[operand] && layer->strides[operand][0] == 0 && CHUNK % period == 0;
}
