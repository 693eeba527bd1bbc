// GridSample on float images: each output pixel mixes the one or four input pixels around its place.
#include "vector.h"

// Along one axis: the two cells around a place, and their weights. A cell outside the image has the weight 0.
typedef struct {
    size_t cells[2];
    float weights[2];
} taps;

INLINE float clamp(float x, float low, float high) { return x < low ? low : x > high ? high : x; }

INLINE taps taps_at(float coordinate, size_t size, const armnb_grid_sample *layer) {
    const float last = (float)(size - 1), margin = layer->aligns_corners ? 0 : 0.5f;
    coordinate = isnan(coordinate) ? 0 : clamp(coordinate, -0x1p20f, 0x1p20f);
    float place = -margin + (coordinate + 1) / 2 * (last + 2 * margin);
    if (layer->repeats_border) place = clamp(place, 0, last);
    const float first = layer->is_nearest ? rintf(place) : floorf(place), share = layer->is_nearest ? 0 : place - first;
    taps found;
    UNROLL for (int i = 0; i < 2; i++) {
        const float cell = first + (float)i, inside = clamp(cell, 0, last);
        found.cells[i] = (size_t)(int64_t)inside;
        found.weights[i] = inside != cell ? 0 : i ? share : 1 - share;
    }
    return found;
}

static void grid_sample(armnb_work *work, size_t begin, size_t end) {
    const armnb_grid_sample layer = *(const armnb_grid_sample *)work->params;
    const size_t channels = layer.channels;
    const float *grid = work->inputs[1];
    for (size_t item = begin; item < end; item++) {
        const float *image =
            (const float *)work->inputs[0] + item / layer.places * layer.height * layer.width * channels;
        const taps x = taps_at(grid[2 * item], layer.width, &layer),
                   y = taps_at(grid[2 * item + 1], layer.height, &layer);
        for (size_t c = 0; c < channels; c += LANES) {
            vf32 total = vf32_splat(0);
            UNROLL for (int corner = 0; corner < 4; corner++) {
                if (corner && layer.is_nearest) continue;
                const float *pixel = image + (y.cells[corner / 2] * layer.width + x.cells[corner % 2]) * channels;
                total += load_elements(pixel + c, channels - c, ARMNB_FLOAT32, 0) *
                         (y.weights[corner / 2] * x.weights[corner % 2]);
            }
            store_floats((float *)work->output + item * channels + c, total, channels - c);
        }
    }
}

KERNEL_TABLE(grid_sample) = {
    KERNEL("grid_sample", "grid_sample", .run = grid_sample),
    END_OF_TABLE,
};
