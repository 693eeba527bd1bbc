// Float depthwise layers on wide images, which read their input where it lies.
//
// depthwise.c first copies each row, so that its loops have no border cases. On a wide image the border is a small
// part, and the copy costs more than it saves. Here the border goes pixel by pixel, and the inside in one of two ways:
//
// - In tiles of pixels, a vector of channels at a time. One load serves every output whose window covers it.
// - With few channels and a stride of 1, as one flat row. A vector then spans several pixels, and its weights are the
//   channels' weights repeated, from the right channel on.
#include "vector.h"

enum { TILE = 8, CHAINS = 4, MOST_ROWS = 16 };

// The input rows under one output row, without those in the padding.
typedef struct {
    const float *input[MOST_ROWS], *taps[MOST_ROWS], *bias;
    size_t rows, channels, tap_stride;
    float *output;
    float low, high;
} strip;

INLINE void border_pixel(const strip *strip, const armnb_sweep *x, size_t pixel) {
    const size_t channels = strip->channels;
    for (size_t v = 0; v * LANES < channels; v++) {
        const size_t c = first_channel(v, channels);
        vf32 sum = vf32_load(strip->bias + c);
        for (size_t k = 0; k < x->kernel; k++) {
            const size_t in_x = input_index(x, pixel, k);
            for (size_t row = 0; in_x < x->size && row < strip->rows; row++) {
                const vf32 cell = load_elements(strip->input[row] + in_x * channels + c, channels, ARMNB_FLOAT32, 0);
                sum = vf32_fma(cell, vf32_load(strip->taps[row] + k * strip->tap_stride + c), sum);
            }
        }
        store_floats(strip->output + pixel * channels + c, vf32_clamp(sum, strip->low, strip->high), channels);
    }
}

INLINE void tile(const strip *strip, size_t first_input, size_t pixel, size_t c, const int width, const int stride) {
    const size_t channels = strip->channels;
    vf32 sums[TILE], taps[5];
    UNROLL for (int p = 0; p < TILE; p++) sums[p] = vf32_load(strip->bias + c);
    for (size_t row = 0; row < strip->rows; row++) {
        const float *in = strip->input[row] + first_input * channels + c;
        UNROLL for (int k = 0; k < width; k++) taps[k] = vf32_load(strip->taps[row] + k * strip->tap_stride + c);
        UNROLL for (int i = 0; i < (TILE - 1) * stride + width; i++, in += channels) {
            OPAQUE(in);
            const vf32 cell = vf32_load(in);
            UNROLL for (int k = 0; k < width; k++) {
                if (i >= k && (i - k) % stride == 0 && (i - k) / stride < TILE)
                    add_product(&sums[(i - k) / stride], cell, taps[k]);
            }
        }
    }
    float *to = strip->output + pixel * channels + c;
    const float low = strip->low, high = strip->high;
    UNROLL for (int p = 0; p < TILE; p++, to += channels) {
        OPAQUE(to);
        vf32_store(to, vf32_clamp(sums[p], low, high));
    }
}

// The last tile, and the last vectors of a flat row, move back to overlap their neighbours.
INLINE void inside_in_tiles(const strip *strip, const armnb_sweep *x, range inside, const int width, const int stride) {
    for (size_t first = inside.begin; first < inside.end; first += TILE) {
        const size_t pixel = min_size(first, inside.end - TILE);
        for (size_t v = 0; v * LANES < strip->channels; v++) {
            tile(strip, pixel * stride - x->before, pixel, first_channel(v, strip->channels), width, stride);
        }
    }
}

INLINE void inside_as_flat_row(const strip *strip, const armnb_sweep *x, range inside) {
    const size_t channels = strip->channels, end = inside.end * channels, back = x->before * channels;
    for (size_t next = inside.begin * channels; next < end; next += CHAINS * LANES) {
        const size_t first = min_size(next, end - CHAINS * LANES);
        size_t phases[CHAINS];
        vf32 sums[CHAINS];
        UNROLL for (size_t v = 0; v < CHAINS; v++) {
            phases[v] = (uint32_t)(first + v * LANES) % (uint32_t)channels;
            sums[v] = vf32_load(strip->bias + phases[v]);
        }
        for (size_t row = 0; row < strip->rows; row++) {
            const float *in = strip->input[row] + (first - back), *taps = strip->taps[row];
            for (size_t k = 0; k < x->kernel; k++, taps += strip->tap_stride) {
                UNROLL for (size_t v = 0; v < CHAINS; v++) {
                    add_product(&sums[v], vf32_load(in + k * x->dilation * channels + v * LANES),
                                vf32_load(taps + phases[v]));
                }
            }
        }
        UNROLL for (size_t v = 0; v < CHAINS; v++)
            vf32_store(strip->output + first + v * LANES, vf32_clamp(sums[v], strip->low, strip->high));
    }
}

// `width` and `stride` are the window's, or 0 for a flat row.
INLINE void run_rows(armnb_work *work, size_t begin, size_t end, const int width, const int stride) {
    const armnb_wide_depthwise *layer = work->params;
    const armnb_sweep x = layer->x, y = layer->y;
    const size_t channels = layer->channels, tap_stride = round_up(channels, ARMNB_WIDEST_VECTOR) + ARMNB_WIDEST_VECTOR;
    range inside = inner_positions(&x);
    if (inside.end < inside.begin + (width ? TILE : divide_up(CHAINS * LANES, channels))) inside = (range){0, 0};
    strip strip = {.bias = layer->weights,
                   .channels = channels,
                   .tap_stride = tap_stride,
                   .low = layer->output.low,
                   .high = layer->output.high};
    for (size_t item = begin; item < end; item++) {
        strip.rows = 0;
        strip.output = (float *)work->output + item * x.count * channels;
        for (size_t ky = 0; ky < y.kernel; ky++) {
            const size_t in_y = input_index(&y, item % y.count, ky);
            if (in_y >= y.size) continue;
            strip.input[strip.rows] =
                (const float *)work->inputs[0] + (item / y.count * y.size + in_y) * x.size * channels;
            strip.taps[strip.rows++] = layer->weights + (1 + ky * x.kernel) * tap_stride;
        }
        for (size_t pixel = 0; pixel < inside.begin; pixel++) border_pixel(&strip, &x, pixel);
        width ? inside_in_tiles(&strip, &x, inside, width, stride) : inside_as_flat_row(&strip, &x, inside);
        for (size_t pixel = inside.end; pixel < x.count; pixel++) border_pixel(&strip, &x, pixel);
        finish_pixels(work, item * x.count, x.count, (range){0, channels}, channels);
    }
}

#define DEPTHWISE(function, width, stride) \
    static void function(armnb_work *work, size_t begin, size_t end) { run_rows(work, begin, end, width, stride); }
#define DEPTHWISE_KERNEL(function) KERNEL(#function, #function, .run = function, .rows = MOST_ROWS)

DEPTHWISE(depthwise_in_place_w3s1, 3, 1)
DEPTHWISE(depthwise_in_place_w3s2, 3, 2)
DEPTHWISE(depthwise_in_place_w5s1, 5, 1)
DEPTHWISE(depthwise_in_place_w5s2, 5, 2)
DEPTHWISE(depthwise_flat, 0, 0)

KERNEL_TABLE(wide_depthwise) = {
    DEPTHWISE_KERNEL(depthwise_in_place_w3s1), DEPTHWISE_KERNEL(depthwise_in_place_w3s2),
    DEPTHWISE_KERNEL(depthwise_in_place_w5s1), DEPTHWISE_KERNEL(depthwise_in_place_w5s2),
    DEPTHWISE_KERNEL(depthwise_flat),          END_OF_TABLE,
};
