// Max pooling of 8-bit tensors, on the bytes as they are stored: four times as many fit in a vector as floats do.
//
// A window's largest value is the largest of its columns' largest ones. So an output row first folds its input rows
// into one, and then slides along that. Both rows lie in scratch memory, where a vector may overrun a pixel.
#include "vector.h"

enum { BYTES = sizeof(vu8) };

INLINE vu8 load_bytes(const uint8_t *from) {
    vu8 x;
    memcpy(&x, from, sizeof x);
    return x;
}

// The compiler makes one instruction of this loop.
INLINE vu8 larger_bytes(vu8 a, vu8 b) {
    uint8_t x[BYTES], y[BYTES];
    memcpy(x, &a, BYTES), memcpy(y, &b, BYTES);
    _Pragma("GCC unroll 1") for (size_t i = 0; i < BYTES; i++) x[i] = x[i] > y[i] ? x[i] : y[i];
    return load_bytes(x);
}

static size_t padded_row_size(const armnb_pooling *layer) {
    const size_t reach = (layer->x.count - 1) * layer->x.stride + layer->x.kernel;
    return max_size(reach, layer->x.before + layer->x.size) * layer->channels + BYTES;
}

static size_t scratch_size(const void *params) {
    const armnb_pooling *layer = params;
    return padded_row_size(layer) + layer->x.count * layer->channels + BYTES;
}

// With its top bit flipped, an int8 is a uint8 of the same order.
static void fold_row(uint8_t *restrict folded, const uint8_t *restrict row, size_t size, uint8_t flip) {
    for (size_t i = 0; i < size; i++) {
        const uint8_t x = row[i] ^ flip;
        folded[i] = x > folded[i] ? x : folded[i];
    }
}

static void slide(uint8_t *to, const uint8_t *folded, armnb_sweep x, size_t channels) {
    // At a stride of 1, the whole row is like one pixel with many channels.
    const size_t pixels = x.stride == 1 ? 1 : x.count, width = x.stride == 1 ? x.count * channels : channels;
    for (size_t pixel = 0; pixel < pixels; pixel++, to += width, folded += x.stride * channels) {
        for (size_t c = 0; c < width; c += BYTES) {
            vu8 largest = load_bytes(folded + c);
            for (size_t k = 1; k < x.kernel; k++)
                largest = larger_bytes(largest, load_bytes(folded + k * channels + c));
            memcpy(to + c, &largest, BYTES);
        }
    }
}

static void store_row(uint8_t *restrict to, const uint8_t *restrict from, size_t size, armnb_format format,
                      uint8_t flip) {
    const uint8_t low = (uint8_t)((int32_t)format.low + format.zero_point) ^ flip;
    const uint8_t high = (uint8_t)((int32_t)format.high + format.zero_point) ^ flip;
    for (size_t i = 0; i < size; i++) {
        const uint8_t x = from[i] > low ? from[i] : low;
        to[i] = (x < high ? x : high) ^ flip;
    }
}

static void max_pool_bytes(armnb_work *work, size_t begin, size_t end) {
    const armnb_pooling *layer = work->params;
    const size_t in_size = layer->x.size * layer->channels, out_size = layer->x.count * layer->channels;
    const uint8_t flip = layer->input.type == ARMNB_INT8 ? 0x80 : 0;
    uint8_t *folded = work->scratch, *results = folded + padded_row_size(layer);
    for (size_t item = begin; item < end; item++) {
        memset(folded, 0, padded_row_size(layer));
        for (size_t tap = 0; tap < layer->y.kernel; tap++) {
            const size_t y = input_index(&layer->y, item % layer->y.count, tap);
            if (y >= layer->y.size) continue;
            const uint8_t *row =
                (const uint8_t *)work->inputs[0] + (item / layer->y.count * layer->y.size + y) * in_size;
            fold_row(folded + layer->x.before * layer->channels, row, in_size, flip);
        }
        slide(results, folded, layer->x, layer->channels);
        store_row((uint8_t *)work->output + item * out_size, results, out_size, layer->output, flip);
    }
}

KERNEL_TABLE(byte_pooling) = {
    KERNEL("byte_pool_Max", "max_pool_bytes", .run = max_pool_bytes, .scratch_size = scratch_size),
    END_OF_TABLE,
};
