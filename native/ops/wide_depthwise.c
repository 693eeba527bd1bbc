// Float depthwise layers that read their input where it lies.
//
// depthwise.c first copies each row, so that its loops have no border cases. For floats that copy costs more than it
// saves. Here an output row is computed in one of two ways:
//
// - In tiles of pixels, a vector of channels at a time. One load serves every output whose window covers it. A tile at
//   the border skips the loads that fall into the padding.
// - With few channels and a stride of 1, as one flat row. A vector then spans several pixels, and its weights are the
//   channels' weights repeated, from the right channel on. The border goes pixel by pixel.
#include "vector.h"

enum { LEAST_PIXELS = 7, MOST_PIXELS = 8 };  // of a tile
enum { CHAINS = 4, MOST_ROWS = 16 };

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

// The sizes of a tile, as parameters and as arguments. They are constants wherever a function is inlined.
#define TILE_SIZE const int pixels, const int width, const int stride
#define TILE pixels, width, stride

// Computes all channels of `pixels` pixels, from `pixel` on. Only a tile `at_border` checks where its columns lie.
INLINE void tile(const strip *strip, const armnb_sweep *x, size_t pixel, const bool at_border, TILE_SIZE) {
    const size_t channels = strip->channels, first_column = pixel * stride - x->before, columns = x->size;
    const size_t pixel_size = channels * sizeof(float), tap_stride = strip->tap_stride;
    for (size_t v = 0; v * LANES < channels; v++) {
        const size_t c = first_channel(v, channels);
        vf32 sums[MOST_PIXELS], taps[5];
        UNROLL for (int p = 0; p < pixels; p++) sums[p] = vf32_load(strip->bias + c);
        for (size_t row = 0; row < strip->rows; row++) {
            uintptr_t in = (uintptr_t)(strip->input[row] + c) + first_column * pixel_size;
            UNROLL for (int k = 0; k < width; k++) taps[k] = vf32_load(strip->taps[row] + k * tap_stride + c);
            UNROLL for (int i = 0; i < (pixels - 1) * stride + width; i++, in += pixel_size) {
                OPAQUE(in);
                if (at_border && __builtin_expect(first_column + (size_t)i >= columns, 0)) continue;
                const vf32 cell = vf32_load((const float *)in);
                UNROLL for (int k = 0; k < width; k++) {
                    if (i >= k && (i - k) % stride == 0 && (i - k) / stride < pixels)
                        add_product(&sums[(i - k) / stride], cell, taps[k]);
                }
            }
        }
        float *to = strip->output + pixel * channels + c;
        const float low = strip->low, high = strip->high;
        UNROLL for (int p = 0; p < pixels; p++, to += channels) {
            OPAQUE(to);
            vf32_store(to, vf32_clamp(sums[p], low, high));
        }
    }
}

INLINE void any_tile(const strip *strip, const armnb_sweep *x, size_t pixel, range inside, TILE_SIZE) {
    if (pixel >= inside.begin && pixel + (size_t)pixels <= inside.end) {
        tile(strip, x, pixel, false, TILE);
    } else {
        tile(strip, x, pixel, true, TILE);
    }
}

// Tiles of two lengths cover most rows exactly. If they do not, the last tile moves back to overlap its neighbour.
INLINE void row_in_tiles(const strip *strip, const armnb_sweep *x, range inside, const int width, const int stride) {
    const size_t count = divide_up(x->count, MOST_PIXELS), short_ones = count * MOST_PIXELS - x->count;
    for (size_t number = 0, pixel = 0; number < count; number++) {
        if (number < short_ones) {
            any_tile(strip, x, min_size(pixel, x->count - LEAST_PIXELS), inside, LEAST_PIXELS, width, stride);
            pixel += LEAST_PIXELS;
        } else {
            any_tile(strip, x, pixel, inside, MOST_PIXELS, width, stride);
            pixel += MOST_PIXELS;
        }
    }
}

// The last vectors move back to overlap their neighbours.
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
    const bool is_tiled = width && x.count >= LEAST_PIXELS;
    if (!is_tiled && (width || inside.end < inside.begin + divide_up(CHAINS * LANES, channels))) inside = (range){0, 0};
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
            const size_t row = item / y.count * y.size + in_y, place = work->ring_rows ? row % work->ring_rows : row;
            strip.input[strip.rows] = (const float *)work->inputs[0] + place * x.size * channels;
            strip.taps[strip.rows++] = layer->weights + (1 + ky * x.kernel) * tap_stride;
        }
        if (is_tiled) {
            row_in_tiles(&strip, &x, inside, width, stride);
        } else {
            for (size_t pixel = 0; pixel < inside.begin; pixel++) border_pixel(&strip, &x, pixel);
            if (!width) inside_as_flat_row(&strip, &x, inside);
            for (size_t pixel = inside.end; pixel < x.count; pixel++) border_pixel(&strip, &x, pixel);
        }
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
