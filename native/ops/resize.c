// Resize. Python has worked out which input rows and columns each output one reads.
#include "convert.h"

enum { CHUNK = 512 };

static size_t padded_length(size_t pixels, const armnb_resize *layer) {
    return round_up(pixels * layer->channels, ENCODE_SLACK) + ENCODE_SLACK;
}

// One decoded input row, and two that are stretched to the output's width.
static size_t bilinear_scratch_size(const void *params) {
    const armnb_resize *layer = params;
    return (padded_length(layer->width, layer) + 2 * padded_length(layer->out_width, layer)) * sizeof(float);
}

INLINE vf32 interpolate(const float *first, const float *second, float share) {
    return vf32_load(first) + (vf32_load(second) - vf32_load(first)) * share;
}

static void stretch_row(float *to, const armnb_work *work, size_t row) {
    const armnb_resize *layer = work->params;
    const size_t channels = layer->channels, length = layer->width * channels;
    float *decoded = work->scratch;
    decode(decoded, (const char *)work->inputs[0] + row * length * layer->element_size, length, &layer->input);
    vf32_store(decoded + length, vf32_splat(0));
    // A pixel's last vector overruns into the next pixel, which is written after it.
    for (size_t x = 0; x < layer->out_width; x++, to += channels) {
        const armnb_sample sample = layer->x[x];
        const float *left = decoded + sample.first * channels, *right = decoded + sample.second * channels;
        for (size_t c = 0; c < channels; c += LANES) vf32_store(to + c, interpolate(left + c, right + c, sample.share));
    }
    memset(to, 0, ENCODE_SLACK * sizeof(float));
}

// Stretched rows are kept while successive output rows read them, so enlarging mostly costs one interpolation.
static void bilinear(armnb_work *work, size_t begin, size_t end) {
    const armnb_resize *layer = work->params;
    const size_t length = layer->out_width * layer->channels;
    float *stretched = (float *)work->scratch + padded_length(layer->width, layer);
    size_t held[2] = {SIZE_MAX, SIZE_MAX};

    for (size_t item = begin; item < end; item++) {
        const armnb_sample sample = layer->y[item % layer->out_height];
        const float *rows[2];
        for (int i = 0; i < 2; i++) {
            const size_t row = item / layer->out_height * layer->height + (i ? sample.second : sample.first);
            float *slot = stretched + row % 2 * padded_length(layer->out_width, layer);
            if (held[row % 2] != row) stretch_row(slot, work, row);
            held[row % 2] = row;
            rows[i] = slot;
        }
        for (size_t first = 0; first < length; first += CHUNK) {
            _Alignas(64) float values[CHUNK];
            const size_t count = min_size(CHUNK, length - first);
            for (size_t i = 0; i < round_up(count, ENCODE_SLACK); i += LANES) {
                vf32_store(values + i, interpolate(rows[0] + first + i, rows[1] + first + i, sample.share));
            }
            encode((char *)work->output + (item * length + first) * element_size(&layer->output), values, count,
                   &layer->output);
        }
    }
}

INLINE void pick_pixels(char *to, const char *from, const armnb_resize *layer, const size_t pixel_size) {
    for (size_t x = 0; x < layer->out_width; x++)
        copy_bytes(to + x * pixel_size, from + layer->x[x].first * pixel_size, pixel_size);
}

static void nearest(armnb_work *work, size_t begin, size_t end) {
    const armnb_resize layer = *(const armnb_resize *)work->params;
    const size_t pixel_size = layer.channels * layer.element_size, row_size = layer.out_width * pixel_size;
    char *to = (char *)work->output + begin * row_size;
    size_t image = begin / layer.out_height, y = begin % layer.out_height, previous_row = SIZE_MAX;
    for (size_t item = begin; item < end; item++, to += row_size) {
        const size_t row = image * layer.height + layer.y[y].first;
        const char *from = (const char *)work->inputs[0] + row * layer.width * pixel_size;
        if (row == previous_row && row_size > 64) {  // enlarging repeats whole rows
            copy_bytes(to, to - row_size, row_size);
        } else if (pixel_size == 1) {  // with a constant size, a pixel is one move
            pick_pixels(to, from, &layer, 1);
        } else if (pixel_size == sizeof(float)) {
            pick_pixels(to, from, &layer, sizeof(float));
        } else {
            pick_pixels(to, from, &layer, pixel_size);
        }
        previous_row = row;
        if (++y == layer.out_height) y = 0, image++;
    }
}

KERNEL_TABLE(resize) = {
    KERNEL("resize_Bilinear", "bilinear", .run = bilinear, .scratch_size = bilinear_scratch_size),
    KERNEL("resize_NearestNeighbor", "nearest", .run = nearest),
    END_OF_TABLE,
};
