// DepthwiseConvolution2d.
//
// Input rows are first staged: copied to a small ring buffer as floats, with their padding, and with each vector
// of channels in a plane of its own. The kernel then slides along a plane with no border cases, and one load
// serves every output whose window covers it.
//
// 8-bit layers take the same path. Their steps are integers, and float32 adds integers exactly up to 2^24, which
// Python has checked that no sum exceeds.
#include "vector.h"

enum { TILE = 8 };  // output pixels at a time: enough independent sums to hide the latency of an FMA

typedef struct {
    size_t slots, plane_size, slot_size;  // sizes are in floats
} ring_shape;

static ring_shape shape_of_ring(const armnb_depthwise *layer) {
    const armnb_sweep *x = &layer->x, *y = &layer->y;
    const size_t reach = (round_up(x->count, TILE / 2) - 1) * x->stride + span_of(x);
    const size_t plane_size = max_size(reach, x->before + x->size) * LANES;
    return (ring_shape){min_size(span_of(y), y->size), plane_size, plane_size * layer->block_vectors};
}

// The ring, then the input row that each slot holds, then the slots under the current window.
static size_t scratch_size(const void *params) {
    const armnb_depthwise *layer = params;
    const ring_shape ring = shape_of_ring(layer);
    return ring.slots * (ring.slot_size * sizeof(float) + sizeof(size_t)) + layer->y.kernel * sizeof(float *);
}

// ---- Staging ----

static void clear_padding(float *planes, size_t count, size_t plane_size, const armnb_sweep *x) {
    for (size_t p = 0; p < count; p++, planes += plane_size) {
        for (size_t i = 0; i < x->before * LANES; i += LANES) vf32_store(planes + i, vf32_splat(0));
        for (size_t i = (x->before + x->size) * LANES; i < plane_size; i += LANES)
            vf32_store(planes + i, vf32_splat(0));
    }
}

INLINE void stage_plane(float *to, const char *row, size_t channel, const armnb_depthwise *layer,
                        const armnb_type type) {
    const size_t size = type == ARMNB_FLOAT32 ? sizeof(float) : 1, width = layer->x.size;
    const int32_t zero_point = layer->input.zero_point;
    if (layer->multiplier == 1 && layer->channels >= LANES) {
        const size_t pixel_size = layer->channels * size;
        const char *from = row + channel * size;
        _Pragma("GCC unroll 4") for (size_t x = 0; x < width; x++, from += pixel_size) {
            vf32_store(to + x * LANES, load_elements(from, LANES, type, zero_point));
        }
        return;
    }
    const size_t in_channels = layer->channels / layer->multiplier;
    for (size_t lane = 0; lane < LANES; lane++) {
        const char *from = row + min_size(channel + lane, layer->channels - 1) / layer->multiplier * size;
        for (size_t x = 0; x < width; x++, from += in_channels * size) {
            to[x * LANES + lane] = type == ARMNB_FLOAT32 ? *(const float *)from
                                   : type == ARMNB_INT8  ? (float)(*(const int8_t *)from - zero_point)
                                                         : (float)(*(const uint8_t *)from - zero_point);
        }
    }
}

static void stage_row(float *slot, size_t plane_size, const char *row, size_t first_vector, size_t vectors,
                      const armnb_depthwise *layer) {
    for (size_t v = 0; v < vectors; v++) {
        float *to = slot + v * plane_size + layer->x.before * LANES;
        const size_t channel = first_channel(first_vector + v, layer->channels);
        switch (layer->input.type) {
            case ARMNB_FLOAT32: stage_plane(to, row, channel, layer, ARMNB_FLOAT32); break;
            case ARMNB_INT8: stage_plane(to, row, channel, layer, ARMNB_INT8); break;
            default: stage_plane(to, row, channel, layer, ARMNB_UINT8); break;
        }
    }
}

// ---- One output row of one vector of channels ----

typedef struct {
    const float *const *slots;  // the window's rows that are not padding
    size_t rows, plane;
    const float *bias, *taps, *ending;  // `taps` are those of the first such row
    char *output;
} strip;

// `width` and `stride` are the window's, as constants, or 0 to read them from the layer.
INLINE void sum_tile(vf32 *sums, const strip *strip, const armnb_sweep *x, size_t first, const int pixels,
                     const int width, const int stride) {
    UNROLL for (int p = 0; p < pixels; p++) sums[p] = vf32_load(strip->bias);
    const float *taps = strip->taps;
    for (size_t row = 0; row < strip->rows; row++) {
        if (width) {
            const float *in = strip->slots[row] + strip->plane + first * stride * LANES;
            OPAQUE(in);
            UNROLL for (int p = 0; p < pixels; p++) {
                UNROLL for (int k = 0; k < width; k++) {
                    sums[p] = vf32_fma(vf32_load(in + (p * stride + k) * LANES), vf32_load(taps + k * LANES), sums[p]);
                }
            }
            taps += width * LANES;
        } else {
            const size_t step = stride ? (size_t)stride : x->stride;
            const float *in = strip->slots[row] + strip->plane + first * step * LANES;
            OPAQUE(in);
            for (size_t k = 0; k < x->kernel; k++, taps += LANES, in += x->dilation * LANES) {
                UNROLL for (int p = 0; p < pixels; p++) {
                    sums[p] = vf32_fma(vf32_load(in + p * step * LANES), vf32_load(taps), sums[p]);
                }
            }
        }
    }
}

INLINE void store_tile(const vf32 *sums, const strip *strip, size_t first, size_t count, size_t channels,
                       const armnb_format *format, const int pixels, const bool quantized) {
    const size_t pixel_size = channels * (quantized ? 1 : sizeof(float));
    UNROLL for (int p = 0; p < pixels; p += 4) {
        vf32 values[4];
        size_t offsets[4];
        UNROLL for (int i = 0; i < 4; i++) {
            // Adding the bias's high part rounds the exact sum once, as converting it from int32 would.
            values[i] =
                quantized ? (sums[p + i] + vf32_load(strip->ending)) * vf32_load(strip->ending + LANES) : sums[p + i];
            offsets[i] = (first + p + i) * pixel_size;
        }
        store_vectors(strip->output, offsets, values, count - p, channels, format, quantized);
    }
}

// ---- All rows ----

INLINE void run_strip(const strip *strip, const armnb_sweep *x, size_t channels, const armnb_format *format,
                      const int width, const int stride, const bool quantized) {
    vf32 sums[TILE];
    size_t first = 0;
    for (; first + TILE / 2 < x->count; first += TILE) {
        sum_tile(sums, strip, x, first, TILE, width, stride);
        store_tile(sums, strip, first, x->count - first, channels, format, TILE, quantized);
    }
    if (first < x->count) {
        sum_tile(sums, strip, x, first, TILE / 2, width, stride);
        store_tile(sums, strip, first, x->count - first, channels, format, TILE / 2, quantized);
    }
}

INLINE void run_rows(armnb_work *work, size_t begin, size_t end, const int width, const int stride,
                     const bool quantized) {
    const armnb_depthwise *layer = work->params;
    // Copies that no store can change stay in registers.
    const armnb_sweep x = layer->x, y = layer->y;
    const armnb_format format = layer->output;
    const size_t channels = layer->channels, size = quantized ? 1 : sizeof(float);
    const size_t in_row_size = x.size * (channels / layer->multiplier) * size, tap_count = y.kernel * x.kernel;

    const ring_shape ring = shape_of_ring(layer);
    float *planes = work->scratch;
    size_t *held = (size_t *)(planes + ring.slots * ring.slot_size);
    const float **slots = (const float **)(held + ring.slots);
    clear_padding(planes, ring.slots * layer->block_vectors, ring.plane_size, &x);

    const size_t all_vectors = divide_up(channels, LANES);
    for (size_t first_vector = 0; first_vector < all_vectors; first_vector += layer->block_vectors) {
        const size_t vectors = min_size(layer->block_vectors, all_vectors - first_vector);
        for (size_t slot = 0; slot < ring.slots; slot++) held[slot] = SIZE_MAX;

        size_t image = begin / y.count, out_y = begin % y.count;
        for (size_t item = begin; item < end; item++) {
            size_t rows = 0, first_tap = 0;
            for (size_t ky = 0; ky < y.kernel; ky++) {
                const size_t in_y = input_index(&y, out_y, ky);
                if (in_y >= y.size) continue;
                const size_t row = image * y.size + in_y, slot = (uint32_t)in_y % (uint32_t)ring.slots;
                if (held[slot] != row) {
                    const char *from = (const char *)work->inputs[0] + row * in_row_size;
                    stage_row(planes + slot * ring.slot_size, ring.plane_size, from, first_vector, vectors, layer);
                    held[slot] = row;
                }
                if (rows == 0) first_tap = ky * x.kernel;
                slots[rows++] = planes + slot * ring.slot_size;
            }

            for (size_t v = 0; v < vectors; v++) {
                const float *weights = layer->weights + (first_vector + v) * (tap_count + 3) * LANES;
                const size_t corner = item * x.count * channels + first_channel(first_vector + v, channels);
                const strip strip = {
                    .slots = slots,
                    .rows = rows,
                    .plane = v * ring.plane_size,
                    .bias = weights,
                    .taps = weights + (1 + first_tap) * LANES,
                    .ending = weights + (1 + tap_count) * LANES,
                    .output = (char *)work->output + corner * size,
                };
                run_strip(&strip, &x, channels, &format, width, stride, quantized);
            }
            if (first_vector + vectors == all_vectors)
                finish_pixels(work, item * x.count, x.count, (range){0, channels}, channels);
            if (++out_y == y.count) out_y = 0, image++;
        }
    }
}

// ---- A window that covers its whole input ----

// A streaming model filters its buffer of past frames down to one output pixel. Each input is then used once, so
// staging would gain nothing. Four vectors of channels go side by side.
INLINE void whole_images(armnb_work *work, size_t begin, size_t end, const int variant, const armnb_type type) {
    const armnb_depthwise *layer = work->params;
    const bool quantized = type != ARMNB_FLOAT32;
    const size_t channels = layer->channels, size = quantized ? 1 : sizeof(float),
                 all_vectors = divide_up(channels, LANES);
    const size_t taps = layer->y.kernel * layer->x.kernel;
    for (size_t image = begin; image < end; image++) {
        for (size_t first = 0; first < all_vectors; first += 4) {
            const float *weights[4];
            size_t offsets[4];
            vf32 sums[4];
            UNROLL for (size_t v = 0; v < 4; v++) {
                const size_t vector = min_size(first + v, all_vectors - 1);
                weights[v] = layer->weights + vector * (taps + 3) * LANES;
                offsets[v] = first_channel(vector, channels) * size;
                sums[v] = vf32_load(weights[v]);
            }
            const char *pixel = (const char *)work->inputs[0] + image * taps * channels * size;
            for (size_t tap = 1; tap <= taps; tap++, pixel += channels * size) {
                UNROLL for (size_t v = 0; v < 4; v++) {
                    const vf32 cell = load_elements(pixel + offsets[v], LANES, type, layer->input.zero_point);
                    sums[v] = vf32_fma(cell, vf32_load(weights[v] + tap * LANES), sums[v]);
                }
            }
            UNROLL for (size_t v = 0; v < 4; v++) {
                if (!quantized) continue;
                const float *ending = weights[v] + (1 + taps) * LANES;
                sums[v] = (sums[v] + vf32_load(ending)) * vf32_load(ending + LANES);
            }
            store_vectors((char *)work->output + image * channels * size, offsets, sums, 4, LANES, &layer->output,
                          quantized);
        }
    }
    finish_pixels(work, begin, end - begin, (range){0, channels}, channels);
    (void)variant;
}

FOR_EACH_TYPE(depthwise_whole, armnb_depthwise, whole_images, 0)

#define DEPTHWISE(function, width, stride)                                          \
    static void function(armnb_work *work, size_t begin, size_t end) {              \
        if (((const armnb_depthwise *)work->params)->input.type == ARMNB_FLOAT32) { \
            run_rows(work, begin, end, width, stride, false);                       \
        } else {                                                                    \
            run_rows(work, begin, end, width, stride, true);                        \
        }                                                                           \
    }
#define DEPTHWISE_KERNEL(function) KERNEL(#function, #function, .run = function, .scratch_size = scratch_size)

DEPTHWISE(depthwise_w3s1, 3, 1)
DEPTHWISE(depthwise_w3s2, 3, 2)
DEPTHWISE(depthwise_w5s1, 5, 1)
DEPTHWISE(depthwise_w5s2, 5, 2)
DEPTHWISE(depthwise_s1, 0, 1)
DEPTHWISE(depthwise, 0, 0)

KERNEL_TABLE(depthwise) = {
    DEPTHWISE_KERNEL(depthwise_w3s1),
    DEPTHWISE_KERNEL(depthwise_w3s2),
    DEPTHWISE_KERNEL(depthwise_w5s1),
    DEPTHWISE_KERNEL(depthwise_w5s2),
    DEPTHWISE_KERNEL(depthwise_s1),
    DEPTHWISE_KERNEL(depthwise),
    KERNEL("depthwise_whole", "depthwise_whole", .run = depthwise_whole),
    END_OF_TABLE,
};
