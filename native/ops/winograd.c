// 3x3 convolution at stride 1 with Winograd's F(2,3) and F(4,3), which need 2.25 and 4 times fewer multiplies.
//
// A tile of 2x2 or 4x4 outputs reads a patch of 4x4 or 6x6 inputs. Patch and filter are both evaluated, as
// polynomials, at as many points; there, convolving is one multiply; and the tile is interpolated from the products.
// Summed over the input channels, the multiplies at one point are a matrix product of tiles by output channels.
// Python has evaluated the filters. A block of tiles goes through all three stages while it is in cache.
//
// Every input of a patch touches every output of its tile, also those whose window lacks that input: it cancels, but
// its rounding error stays. So an output is redone as a direct sum if its patch holds a NaN, an infinity, or a value
// far larger than any in its own window, such as a mark for missing data.
#include "winograd.h"

// The points are 0, A, -A, B, -B and infinity; for F(2,3), 0, 1, -1 and infinity. These two give a third of the
// rounding error of the usual 1 and 2, and their powers are exact. winograd.py has them too.
#define A 0.625f
#define B 1.5f

enum { MAX_PATCH = 6 };

// A patch is looked at closely if its evaluated points are this much larger than one of its middle pixels...
static const float SUSPECT_RATIO = 1024;
// ...and an output is then redone if the patch's largest value is this much larger than its window's.
static const float OUTLIER_RATIO = 64;

INLINE vf32 plus(vf32 sum, float factor, vf32 x) { return vf32_fma(vf32_splat(factor), x, sum); }

INLINE void evaluate(vf32 *to, const vf32 *d, const int tile) {
    if (tile == 2) {
        to[0] = d[2] - d[0], to[1] = d[2] + d[1], to[2] = d[2] - d[1], to[3] = d[3] - d[1];
        return;
    }
    const vf32 even_a = plus(d[4], -B * B, d[2]), odd_a = plus(d[3], -B * B, d[1]);
    const vf32 even_b = plus(d[4], -A * A, d[2]), odd_b = plus(d[3], -A * A, d[1]);
    to[0] = plus(plus(d[4], -(A * A + B * B), d[2]), A * A * B * B, d[0]);
    to[1] = plus(even_a, A, odd_a), to[2] = plus(even_a, -A, odd_a);
    to[3] = plus(even_b, B, odd_b), to[4] = plus(even_b, -B, odd_b);
    to[5] = plus(plus(d[5], -(A * A + B * B), d[3]), A * A * B * B, d[1]);
}

INLINE void interpolate(vf32 *to, const vf32 *m, const int tile) {
    if (tile == 2) {
        to[0] = m[0] + m[1] + m[2], to[1] = m[1] - m[2] + m[3];
        return;
    }
    const vf32 even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
    to[0] = m[0] + even_a + even_b;
    to[1] = plus(A * odd_a, B, odd_b);
    to[2] = plus(A * A * even_a, B * B, even_b);
    to[3] = plus(plus(m[5], A * A * A, odd_a), B * B * B, odd_b);
}

// The scratch buffer holds a pixel of zeros, the block's patches [point][tile][channel], and the products for one
// panel of output channels [point][tile][column]. Sizes are in floats. A line between points spreads the cache's sets.
// At its end is a byte for each tile, which says whether the patch may hold an outlier.
typedef struct {
    size_t zeros, patches, products;
} layout;

static layout layout_of(const armnb_winograd *layer) {
    const size_t line = 16, channels = layer->image.in_channels, tiles = layer->image.block_rows;
    return (layout){round_up(channels, line), round_up(tiles * channels, 2 * line) + line,
                    round_up(tiles * layer->product.gemm->columns, 2 * line) + line};
}

static size_t scratch_size(const void *params) {
    const armnb_winograd *layer = params;
    const layout sizes = layout_of(layer);
    const size_t points = (layer->tile + 2) * (layer->tile + 2);
    return (sizes.zeros + points * (sizes.patches + sizes.products)) * sizeof(float) + layer->image.block_rows;
}

// Finds the pixels of a tile's patch. Those in the padding are the pixel of zeros.
INLINE void find_patch(const float *pixels[MAX_PATCH][MAX_PATCH], const armnb_work *work, corner at, const int side) {
    const armnb_convolution *image = &((const armnb_winograd *)work->params)->image;
    const size_t channels = image->in_channels;
    for (int i = 0; i < side; i++) {
        const size_t y = input_index(&image->y, at.y, (size_t)i), row = (at.image * image->y.size + y) * image->x.size;
        UNROLL for (int j = 0; j < side; j++) {
            const size_t x = at.x + (size_t)j - image->x.before;
            const bool is_inside = y < image->y.size && x < image->x.size;
            pixels[i][j] = is_inside ? (const float *)work->inputs[0] + (row + x) * channels : work->scratch;
        }
    }
}

// Evaluates a patch, and returns whether it may hold an outlier. Between them, the points 0, A and infinity of both
// axes read every pixel, and each window holds one of the four middle pixels. So those two sums of squares bound the
// ratio that matters.
INLINE bool evaluate_patch(float *to, size_t stride, const armnb_work *work, corner at, const int tile) {
    const size_t channels = ((const armnb_winograd *)work->params)->image.in_channels;
    const int side = tile + 2, middle = side / 2;
    const float *pixels[MAX_PATCH][MAX_PATCH];
    find_patch(pixels, work, at, side);
    vf32 of_points = {0}, of_middle[4] = {{0}};
    for (size_t v = 0; v * LANES < channels; v++) {
        const size_t channel = first_channel(v, channels);
        UNROLL for (int i = 0; i < 4; i++) {
            const vf32 x = vf32_load(pixels[middle - i / 2][middle - i % 2] + channel);
            of_middle[i] = vf32_fma(x, x, of_middle[i]);
        }
        vf32 rows[MAX_PATCH][MAX_PATCH], line[MAX_PATCH], points[MAX_PATCH];
        for (int i = 0; i < side; i++) {
            UNROLL for (int j = 0; j < side; j++) line[j] = vf32_load(pixels[i][j] + channel);
            evaluate(rows[i], line, tile);
        }
        float *point = to + channel;
        for (int j = 0; j < side; j++) {
            UNROLL for (int i = 0; i < side; i++) line[i] = rows[i][j];
            evaluate(points, line, tile);
            UNROLL for (int i = 0; i < side; i++, point += stride) vf32_store(point, points[i]);
            if (j < 2 || j == side - 1)
                of_points += points[0] * points[0] + points[1] * points[1] + points[side - 1] * points[side - 1];
        }
    }
    const vf32 least = vf32_at_most(vf32_at_most(of_middle[0], of_middle[1]), vf32_at_most(of_middle[2], of_middle[3]));
    return !(vf32_total(least * (SUSPECT_RATIO * SUSPECT_RATIO) - of_points) >= 0);
}

// Interpolates and stores one vector of channels, of which `lanes` exist. It returns a "witness": a value that is
// finite only if all the products are. It also stores the witness in place of the first product.
INLINE vf32 interpolate_tile(float *products, size_t stride, const armnb_work *work, corner at, size_t channel,
                             size_t lanes, const int tile) {
    const float *from = products;
    const armnb_convolution *image = &((const armnb_winograd *)work->params)->image;
    const int side = tile + 2;
    vf32 columns[MAX_PATCH][MAX_PATCH], line[MAX_PATCH], results[MAX_PATCH];
    for (int j = 0; j < side; j++) {
        UNROLL for (int i = 0; i < side; i++, from += stride) line[i] = vf32_load(from);
        interpolate(columns[j], line, tile);
    }
    const vf32 bias = vf32_load((const float *)image->bias + channel);
    const float low = image->output.low, high = image->output.high, *residual = work->inputs[1];
    const size_t height = min_size(tile, image->y.count - at.y), width = min_size(tile, image->x.count - at.x);
    const size_t pixel_stride = image->out_stride, row_stride = image->x.count * pixel_stride;
    size_t row = (at.image * image->y.count + at.y) * row_stride + at.x * pixel_stride + channel;
    vf32 witness = {0};
    for (size_t i = 0; i < height; i++, row += row_stride) {
        UNROLL for (int j = 0; j < side; j++) line[j] = columns[j][i];
        interpolate(results, line, tile);
        witness += results[0] + results[tile - 1];  // between them, these two read the whole line
        UNROLL for (size_t j = 0; j < (size_t)tile; j++) {
            if (j >= width) continue;
            vf32 y = results[j] + bias;
            if (residual) y += load_elements(residual + row + j * pixel_stride, lanes, ARMNB_FLOAT32, 0);
            store_floats((float *)work->output + row + j * pixel_stride, vf32_clamp(y, low, high), lanes);
        }
    }
    vf32_store(products, witness);
    return witness;
}

static float direct_sum(const armnb_work *work, corner at, size_t channel) {
    const armnb_winograd *layer = work->params;
    const armnb_convolution *image = &layer->image;
    const size_t depth = image->in_channels;
    const float *weights = layer->filters + channel * 9 * depth;
    float sum = 0;
    for (size_t tap = 0; tap < 9 && !isnan(sum); tap++, weights += depth) {
        const size_t y = input_index(&image->y, at.y, tap / 3), x = input_index(&image->x, at.x, tap % 3);
        const size_t pixel = (at.image * image->y.size + y) * image->x.size + x;
        const bool is_inside = y < image->y.size && x < image->x.size;
        const float *values = is_inside ? (const float *)work->inputs[0] + pixel * depth : work->scratch;
        vf32 sums = {0};
        size_t i = 0;
        for (; i + LANES <= depth; i += LANES) sums = vf32_fma(vf32_load(values + i), vf32_load(weights + i), sums);
        for (sum += vf32_total(sums); i < depth; i++) sum += values[i] * weights[i];
    }
    return sum;
}

static void store_sum(const armnb_work *work, corner at, size_t channel, float sum) {
    const armnb_convolution *image = &((const armnb_winograd *)work->params)->image;
    const float *bias = image->bias, *residual = work->inputs[1];
    const size_t place = ((at.image * image->y.count + at.y) * image->x.count + at.x) * image->out_stride + channel;
    float value = sum + bias[channel];
    if (residual) value += residual[place];
    ((float *)work->output)[place] = vf32_clamp(vf32_splat(value), image->output.low, image->output.high)[0];
}

// Computes a tile again as direct sums, in each channel whose witness is not finite.
__attribute__((noinline)) static void redo_tile(const float *witnesses, const armnb_work *work, corner at,
                                                range channels) {
    const armnb_winograd *layer = work->params;
    const armnb_convolution *image = &layer->image;
    for (size_t channel = channels.begin; channel < channels.end; channel++) {
        if (isfinite(witnesses[channel - channels.begin])) continue;
        for (size_t y = at.y; y < min_size(at.y + layer->tile, image->y.count); y++) {
            for (size_t x = at.x; x < min_size(at.x + layer->tile, image->x.count); x++) {
                const corner pixel = {at.image, y, x};
                store_sum(work, pixel, channel, direct_sum(work, pixel, channel));
            }
        }
    }
}

// Returns the largest absolute value of a pixel. A NaN counts as infinite.
static float largest_size(const float *pixel, size_t channels) {
    vf32 sizes = {0};
    for (size_t v = 0; v * LANES < channels; v++) {
        const vf32 x = vf32_load(pixel + first_channel(v, channels));
        sizes = vf32_at_least(sizes, vf32_select(vf32_is_nan(x), vf32_splat(INFINITY), vf32_abs(x)));
    }
    float largest = 0;
    for (int lane = 0; lane < LANES; lane++) largest = sizes[lane] > largest ? sizes[lane] : largest;
    return largest;
}

// Computes an output pixel again as a direct sum if the values in its window are far smaller than the rest of the
// patch.
__attribute__((noinline)) static void redo_beside_outliers(const armnb_work *work, corner at, range channels) {
    const armnb_winograd *layer = work->params;
    const armnb_convolution *image = &layer->image;
    const int side = layer->tile == 2 ? 4 : MAX_PATCH;
    const float *pixels[MAX_PATCH][MAX_PATCH];
    float sizes[MAX_PATCH][MAX_PATCH], in_patch = 0;
    find_patch(pixels, work, at, MAX_PATCH);
    for (int i = 0; i < side * side; i++) {
        const float size = sizes[i / side][i % side] = largest_size(pixels[i / side][i % side], image->in_channels);
        if (size > in_patch) in_patch = size;
    }
    for (size_t y = 0; y < min_size(layer->tile, image->y.count - at.y); y++) {
        for (size_t x = 0; x < min_size(layer->tile, image->x.count - at.x); x++) {
            float in_window = 0;
            for (size_t tap = 0; tap < 9; tap++) {
                if (sizes[y + tap / 3][x + tap % 3] > in_window) in_window = sizes[y + tap / 3][x + tap % 3];
            }
            if (in_window * OUTLIER_RATIO >= in_patch) continue;
            const corner pixel = {at.image, at.y + y, at.x + x};
            for (size_t channel = channels.begin; channel < channels.end; channel++) {
                // Windows of zeros are common, as in a black background, and need no products.
                const bool is_zero = in_window == 0 && layer->has_finite_filters;
                store_sum(work, pixel, channel, is_zero ? 0 : direct_sum(work, pixel, channel));
            }
        }
    }
}

INLINE void finish_tile(const armnb_work *work, corner at, range channels, const size_t tile) {
    const armnb_convolution *image = &((const armnb_winograd *)work->params)->image;
    for (size_t y = at.y; y < min_size(at.y + tile, image->y.count); y++) {
        const size_t first = (at.image * image->y.count + y) * image->x.count + at.x;
        finish_pixels(work, first, min_size(tile, image->x.count - at.x), channels, image->out_stride);
    }
}

INLINE void convolve(armnb_work *work, size_t begin, size_t end, const int tile) {
    const armnb_winograd *layer = work->params;
    const armnb_convolution *image = &layer->image;
    const size_t width = layer->product.gemm->columns, depth = image->in_channels, points = (tile + 2) * (tile + 2);
    const tile_share share = tiles_of(layer, begin, end, tile);
    const range tiles = share.tiles, channels = share.channels;

    const layout sizes = layout_of(layer);
    float *patches = (float *)work->scratch + sizes.zeros, *products = patches + points * sizes.patches;
    bool *is_suspect = (bool *)(products + points * sizes.products);
    memset(work->scratch, 0, sizes.zeros * sizeof(float));
    armnb_gemm_block block = {.layer = &layer->product, .input_stride = depth * sizeof(float), .depth = depth};
    for (size_t first = tiles.begin; first < tiles.end; first += block.rows) {
        block.rows = min_size(image->block_rows, tiles.end - first);
        const corner start = corner_of(image, first, tile);
        corner at = start;
        for (size_t t = 0; t < block.rows; t++, at = next_corner(image, at, tile)) {
            is_suspect[t] = evaluate_patch(patches + t * depth, sizes.patches, work, at, tile);
        }
        plan_prefetch(&block, depth * width * sizeof(float));
        for (block.column = channels.begin; block.column < channels.end; block.column += width) {
            for (size_t point = 0; point < points; point++) {
                block.input = (const char *)(patches + point * sizes.patches);
                block.weights = (const float *)layer->product.weights + (block.column * points + point * width) * depth;
                block.ahead = (const char *)((const float *)block.weights + width * depth);
                block.output = products + point * sizes.products;
                layer->product.gemm->multiply(&block);
            }
            const size_t columns = min_size(width, channels.end - block.column);
            vf32 witness = {0};
            at = start;
            for (size_t t = 0; t < block.rows; t++, at = next_corner(image, at, tile)) {
                float *own = products + t * width;
                size_t c = 0;
                for (; c + LANES <= columns; c += LANES) {
                    witness += interpolate_tile(own + c, sizes.products, work, at, block.column + c, LANES, tile);
                }
                if (c < columns)
                    witness += interpolate_tile(own + c, sizes.products, work, at, block.column + c, columns - c, tile);
            }
            if (isfinite(vf32_total(witness))) continue;
            at = start;
            for (size_t t = 0; t < block.rows; t++, at = next_corner(image, at, tile))
                redo_tile(products + t * width, work, at, (range){block.column, block.column + columns});
        }
        at = start;
        for (size_t t = 0; t < block.rows; t++, at = next_corner(image, at, tile)) {
            if (is_suspect[t]) redo_beside_outliers(work, at, channels);
            if (work->then) finish_tile(work, at, channels, tile);
        }
    }
}

static void winograd_2x2(armnb_work *work, size_t begin, size_t end) { convolve(work, begin, end, 2); }
static void winograd_4x4(armnb_work *work, size_t begin, size_t end) { convolve(work, begin, end, 4); }

KERNEL_TABLE(winograd) = {
    KERNEL("winograd_2", "winograd_2x2", .run = winograd_2x2, .scratch_size = scratch_size),
    KERNEL("winograd_4", "winograd_4x4", .run = winograd_4x4, .scratch_size = scratch_size),
    END_OF_TABLE,
};
