// Pooling2d, and reductions over neighbouring axes, which are pooling with one window.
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

typedef struct {
    const char *corner;
    size_t rows, columns, row_size, pixel_size, lanes;
} window;

INLINE vf32 pool_floats(window window, const algorithm algorithm) {
    vf32 total = vf32_splat(algorithm == LARGEST ? -INFINITY : 0);
    for (size_t y = 0; y < window.rows; y++) {
        vf32 row_sum = vf32_splat(0);  // adding up by rows keeps the rounding error of a large window small
        for (size_t x = 0; x < window.columns; x++) {
            const vf32 cell = load_elements(window.corner + y * window.row_size + x * window.pixel_size, window.lanes,
                                            ARMNB_FLOAT32, 0);
            if (algorithm == LARGEST) {
                total = vf32_max(total, cell);
            } else {
                row_sum += algorithm == AVERAGE ? cell : cell * cell;
            }
        }
        if (algorithm != LARGEST) total += row_sum;
    }
    return total;
}

INLINE vf32 pool_steps(window window, int32_t zero_point, const algorithm algorithm, const armnb_type type) {
    vi32 total = vi32_splat(algorithm == LARGEST ? INT32_MIN : 0);
    for (size_t y = 0; y < window.rows; y++) {
        for (size_t x = 0; x < window.columns; x++) {
            const char *from = window.corner + y * window.row_size + x * window.pixel_size;
            const vi32 cell = load_stored((const uint8_t *)from, window.lanes, type) - zero_point;
            total = algorithm == LARGEST ? vi32_max(total, cell) : total + (algorithm == AVERAGE ? cell : cell * cell);
        }
    }
    return vf32_from_i32(total);
}

INLINE void pool(armnb_work *work, size_t begin, size_t end, const algorithm algorithm, const armnb_type type) {
    const armnb_pooling layer = *(const armnb_pooling *)work->params;
    const size_t size = type == ARMNB_FLOAT32 ? sizeof(float) : 1, pixel_size = layer.channels * size;
    const size_t row_size = layer.x.size * pixel_size, lanes = min_size(layer.channels, LANES);
    const float rescale = layer.input.scale / layer.output.scale;

    size_t x = begin % layer.x.count, y = begin / layer.x.count % layer.y.count;
    size_t image = begin / layer.x.count / layer.y.count;
    for (size_t pixel = begin; pixel < end; pixel++) {
        const extent down = extent_of(&layer.y, y, layer.count_padding),
                     across = extent_of(&layer.x, x, layer.count_padding);
        const char *corner =
            (const char *)work->inputs[0] + (image * layer.y.size + down.first) * row_size + across.first * pixel_size;
        char *output = (char *)work->output + pixel * pixel_size;
        const float divisor = (float)(down.divisor * across.divisor);

        for (size_t v = 0; v * LANES < layer.channels; v++) {
            const size_t offset = first_channel(v, layer.channels) * size;
            const window window = {corner + offset, down.cells, across.cells, row_size, pixel_size, lanes};
            vf32 result = type == ARMNB_FLOAT32 ? pool_floats(window, algorithm)
                                                : pool_steps(window, layer.input.zero_point, algorithm, type);
            if (down.cells == 0 || across.cells == 0) result = vf32_splat(0);
            if (algorithm == ROOT_MEAN_SQUARE) result = vf32_sqrt(result / divisor);
            store_elements(output + offset, result * (algorithm == AVERAGE ? rescale / divisor : rescale), lanes,
                           &layer.output);
        }
        if (++x == layer.x.count) {
            x = 0;
            if (++y == layer.y.count) y = 0, image++;
        }
    }
}

#define POOLING(function, algorithm)                                                     \
    static void function(armnb_work *work, size_t begin, size_t end) {                   \
        switch (((const armnb_pooling *)work->params)->input.type) {                     \
            case ARMNB_FLOAT32: pool(work, begin, end, algorithm, ARMNB_FLOAT32); break; \
            case ARMNB_INT8: pool(work, begin, end, algorithm, ARMNB_INT8); break;       \
            case ARMNB_UINT8: pool(work, begin, end, algorithm, ARMNB_UINT8); break;     \
        }                                                                                \
    }

POOLING(max_pool, LARGEST)
POOLING(average_pool, AVERAGE)
POOLING(l2_pool, ROOT_MEAN_SQUARE)

KERNEL_TABLE(pooling) = {
    KERNEL("pool_Max", "max_pool", .run = max_pool),
    KERNEL("pool_Average", "average_pool", .run = average_pool),
    KERNEL("pool_L2", "l2_pool", .run = l2_pool),
    END_OF_TABLE,
};
