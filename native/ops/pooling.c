// Pooling2d, a vector of channels at a time.
#include "vector.h"

typedef enum { LARGEST, AVERAGE, ROOT_MEAN_SQUARE } algorithm;

// The part of a window that lies in the input, along one axis.
typedef struct {
    size_t first, cells, divisor;
} extent;

INLINE extent extent_of(const armnb_sweep *sweep, size_t position, bool count_padding) {
    const size_t begin = position * sweep->stride, end = begin + sweep->kernel, input_end = sweep->before + sweep->size;
    const size_t first = max_size(begin, sweep->before), last = min_size(end, input_end);
    if (first >= last) return (extent){0, 0, 1};
    const size_t divisor = count_padding ? min_size(end, input_end + sweep->after) - begin : last - first;
    return (extent){first - sweep->before, last - first, divisor};
}

// The cells of one window that lie in the input, for `lanes` channels.
typedef struct {
    const char *corner;
    size_t rows, columns, row_size, pixel_size, lanes;
} window;

// Windows are pooled side by side, since each is one long chain of dependent operations.
enum { GROUP = 4 };

INLINE void pool_floats(vf32 totals[GROUP], window window, const size_t offsets[GROUP], const algorithm algorithm) {
    UNROLL for (int i = 0; i < GROUP; i++) totals[i] = vf32_splat(algorithm == LARGEST ? -INFINITY : 0);
    for (size_t y = 0; y < window.rows; y++) {
        vf32 row_sums[GROUP] = {0};  // adding up by rows keeps the rounding error of a large window small
        const char *from = window.corner + y * window.row_size;
        for (size_t x = 0; x < window.columns; x++, from += window.pixel_size) {
            UNROLL for (int i = 0; i < GROUP; i++) {
                const vf32 cell = load_elements(from + offsets[i], window.lanes, ARMNB_FLOAT32, 0);
                if (algorithm == LARGEST) totals[i] = vf32_max(totals[i], cell);
                row_sums[i] += algorithm == AVERAGE ? cell : cell * cell;
            }
        }
        UNROLL for (int i = 0; i < GROUP; i++) totals[i] = algorithm == LARGEST ? totals[i] : totals[i] + row_sums[i];
    }
}

INLINE void pool_steps(vf32 results[GROUP], window window, const size_t offsets[GROUP], int32_t zero_point,
                       const algorithm algorithm, const armnb_type type) {
    vi32 totals[GROUP];
    UNROLL for (int i = 0; i < GROUP; i++) totals[i] = vi32_splat(algorithm == LARGEST ? INT32_MIN : 0);
    for (size_t y = 0; y < window.rows; y++) {
        const uint8_t *from = (const uint8_t *)window.corner + y * window.row_size;
        for (size_t x = 0; x < window.columns; x++, from += window.pixel_size) {
            UNROLL for (int i = 0; i < GROUP; i++) {
                const vi32 cell = load_stored(from + offsets[i], window.lanes, type) - zero_point;
                totals[i] = algorithm == LARGEST ? vi32_max(totals[i], cell)
                                                 : totals[i] + (algorithm == AVERAGE ? cell : cell * cell);
            }
        }
    }
    UNROLL for (int i = 0; i < GROUP; i++) results[i] = vf32_from_i32(totals[i]);
}

// Pools `count` neighbouring windows of one shape, GROUP vectors at a time. Past the last vector, a group repeats it.
INLINE void pool_run(char *output, window window, size_t count, float divisor, const armnb_pooling *layer,
                     const algorithm algorithm, const armnb_type type) {
    const size_t size = type == ARMNB_FLOAT32 ? sizeof(float) : 1, vectors = divide_up(layer->channels, LANES);
    const float rescale = layer->input.scale / layer->output.scale;
    const float factor = algorithm == AVERAGE ? rescale / divisor : rescale;
    size_t pixel = 0, vector = 0;
    for (size_t done = 0; done < count * vectors; done += GROUP) {
        size_t from[GROUP], to[GROUP];
        UNROLL for (int i = 0; i < GROUP; i++) {
            const size_t channel = first_channel(vector, layer->channels) * size;
            from[i] = pixel * layer->x.stride * window.pixel_size + channel;
            to[i] = pixel * window.pixel_size + channel;
            if (done + i + 1 >= count * vectors) continue;
            if (++vector == vectors) vector = 0, pixel++;
        }
        vf32 results[GROUP];
        if (type == ARMNB_FLOAT32) {
            pool_floats(results, window, from, algorithm);
        } else {
            pool_steps(results, window, from, layer->input.zero_point, algorithm, type);
        }
        UNROLL for (int i = 0; i < GROUP; i++) {
            if (window.rows == 0 || window.columns == 0) results[i] = vf32_splat(0);
            results[i] = (algorithm == ROOT_MEAN_SQUARE ? vf32_sqrt(results[i] / divisor) : results[i]) * factor;
        }
        store_vectors(output, to, results, GROUP, window.lanes, &layer->output, type != ARMNB_FLOAT32);
    }
}

INLINE void pool(armnb_work *work, size_t begin, size_t end, const algorithm algorithm, const armnb_type type) {
    const armnb_pooling layer = *(const armnb_pooling *)work->params;
    const size_t pixel_size = layer.channels * element_size(&layer.input), row_size = layer.x.size * pixel_size;
    const range inner = inner_positions(&layer.x);

    for (size_t pixel = begin; pixel < end;) {
        const size_t x = pixel % layer.x.count, row = pixel / layer.x.count;
        const size_t count = x >= inner.begin && x < inner.end ? min_size(inner.end - x, end - pixel) : 1;
        const extent down = extent_of(&layer.y, row % layer.y.count, layer.count_padding);
        const extent across = extent_of(&layer.x, x, layer.count_padding);
        const size_t corner = (row / layer.y.count * layer.y.size + down.first) * row_size + across.first * pixel_size;
        window window = {(const char *)work->inputs[0] + corner, down.cells, across.cells, row_size, pixel_size, LANES};
        char *output = (char *)work->output + pixel * pixel_size;
        const float divisor = (float)(down.divisor * across.divisor);
        if (layer.channels >= LANES) {  // both branches make the same call, but this one has `lanes` as a constant
            pool_run(output, window, count, divisor, &layer, algorithm, type);
        } else {
            window.lanes = layer.channels;
            pool_run(output, window, count, divisor, &layer, algorithm, type);
        }
        pixel += count;
    }
}

FOR_EACH_TYPE(max_pool, armnb_pooling, pool, LARGEST)
FOR_EACH_TYPE(average_pool, armnb_pooling, pool, AVERAGE)
FOR_EACH_TYPE(l2_pool, armnb_pooling, pool, ROOT_MEAN_SQUARE)

KERNEL_TABLE(pooling) = {
    KERNEL("pool_Max", "max_pool", .run = max_pool),
    KERNEL("pool_Average", "average_pool", .run = average_pool),
    KERNEL("pool_L2", "l2_pool", .run = l2_pool),
    END_OF_TABLE,
};
