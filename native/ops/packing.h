// Copies the windows of an image into the rows of a matrix, in the form that a product's kernel multiplies.
#pragma once
#include "vector.h"

// Packing moves this many elements at a time, and may overrun a row by less than that.
enum { CHUNK = 16 };

typedef enum {
    FLOATS,
    WIDE,    // int16 steps, in which padding is 0
    NARROW,  // bytes, shifted by 128 if the kernel takes the other sign; the bias accounts for the zero point
} packed_form;

INLINE size_t stored_size(packed_form form) { return form == FLOATS ? sizeof(float) : 1; }
INLINE size_t packed_size(packed_form form) { return form == FLOATS ? sizeof(float) : form == WIDE ? 2 : 1; }

typedef struct {
    const char *input, *input_end;
    size_t row_size;  // bytes from one packed row to the next
    uint8_t flip;     // makes a stored byte unsigned (WIDE), or what the kernel takes (NARROW)
    int16_t zero;     // the zero point, flipped likewise
} packer;

// Returns the packer for a convolution's input, whose packed rows are `row_size` bytes apart.
INLINE packer packer_for(const armnb_convolution *layer, const char *input, size_t row_size, const packed_form form) {
    const bool to_unsigned = form == WIDE || layer->gemm->unsigned_input;
    const bool flips = layer->input.type == (to_unsigned ? ARMNB_INT8 : ARMNB_UINT8);
    const int32_t shift = to_unsigned ? 128 : -128;
    const size_t input_count = layer->batch * layer->y.size * layer->x.size * layer->in_stride;
    return (packer){
        .input = input + layer->in_first * stored_size(form),
        .input_end = input + input_count * stored_size(form),
        .row_size = row_size,
        .flip = flips ? 0x80 : 0,
        .zero = (int16_t)(layer->input.zero_point + (flips ? shift : 0)),
    };
}

INLINE void pack_chunk(char *to, const char *from, packer packer, const packed_form form) {
    if (form == FLOATS) {
        UNROLL for (int i = 0; i < CHUNK; i += LANES) vf32_store((float *)to + i, vf32_load((const float *)from + i));
    } else if (form == WIDE) {
        widen_16((int16_t *)to, (const uint8_t *)from, packer.flip, packer.zero);
    } else {
        uint8_t __attribute__((vector_size(CHUNK))) bytes;
        memcpy(&bytes, from, CHUNK);
        bytes ^= packer.flip;
        memcpy(to, &bytes, CHUNK);
    }
}

// Packs `length` elements for each of `rows` rows, whose sources are `from_stride` bytes apart.
INLINE void pack_span(char *to, const char *from, size_t from_stride, size_t rows, size_t length, packer packer,
                      const packed_form form) {
    const size_t in = stored_size(form), out = packed_size(form);
    if ((rows - 1) * from_stride + round_up(length, CHUNK) * in > (size_t)(packer.input_end - from)) {
        // At the very end of the input, whole chunks would read past it.
        for (size_t r = 0; r < rows; r++) {
            for (size_t i = 0; i < length; i += CHUNK) {
                float rest[CHUNK] = {0};
                const char *chunk = from + r * from_stride + i * in;
                if (CHUNK * in > (size_t)(packer.input_end - chunk)) chunk = memcpy(rest, chunk, (length - i) * in);
                pack_chunk(to + r * packer.row_size + i * out, chunk, packer, form);
            }
        }
    } else if (length <= CHUNK) {
        for (size_t r = 0; r < rows; r++) pack_chunk(to + r * packer.row_size, from + r * from_stride, packer, form);
    } else {
        for (size_t r = 0; r < rows; r++, to += packer.row_size, from += from_stride) {
            for (size_t i = 0; i < length; i += CHUNK) pack_chunk(to + i * out, from + i * in, packer, form);
        }
    }
}

INLINE void pack_padding(char *to, size_t rows, size_t length, packer packer, const packed_form form) {
    const size_t size = packed_size(form);
    for (size_t r = 0; r < rows; r++, to += packer.row_size) {
        for (size_t i = 0; i < length; i += CHUNK)
            memset(to + i * size, form == NARROW ? packer.zero : 0, CHUNK * size);
    }
}

// Packs `rows` neighbouring pixels of one output row, `taps` taps at a time. A tap that is padding for the first
// pixel is so for all. Taps go in order, so that each overwrites what the one before overran.
INLINE void pack_pixels(char *to, const armnb_convolution *layer, size_t image, size_t y, size_t x, size_t rows,
                        size_t taps, packer packer, const packed_form form) {
    const size_t pixel_size = layer->in_stride * stored_size(form), length = taps * layer->in_channels;
    for (size_t ky = 0; ky < layer->y.kernel; ky++) {
        const size_t in_y = input_index(&layer->y, y, ky);
        for (size_t kx = 0; kx < layer->x.kernel; kx += taps, to += length * packed_size(form)) {
            const size_t in_x = input_index(&layer->x, x, kx);
            if (in_y < layer->y.size && in_x < layer->x.size) {
                const char *from = packer.input + ((image * layer->y.size + in_y) * layer->x.size + in_x) * pixel_size;
                pack_span(to, from, layer->x.stride * pixel_size, rows, length, packer, form);
            } else {
                pack_padding(to, rows, length, packer, form);
            }
        }
    }
}

INLINE void pack_windows(char *to, const armnb_convolution *layer, size_t pixel, size_t count, packer packer,
                         const packed_form form) {
    const armnb_sweep *across = &layer->x;
    // In NHWC, a row of a window that touches no padding is one span.
    const range inner = inner_positions(across);
    const size_t inner_taps = across->dilation == 1 && layer->in_stride == layer->in_channels ? across->kernel : 1;

    size_t x = pixel % across->count, y = pixel / across->count % layer->y.count;
    size_t image = pixel / across->count / layer->y.count;
    while (count > 0) {
        const bool is_inner = x >= inner.begin && x < inner.end;
        const size_t rows = is_inner ? min_size(inner.end - x, count) : 1;
        pack_pixels(to, layer, image, y, x, rows, is_inner ? inner_taps : 1, packer, form);
        to += rows * packer.row_size;
        count -= rows;
        if ((x += rows) == across->count) {
            x = 0;
            if (++y == layer->y.count) y = 0, image++;
        }
    }
}
