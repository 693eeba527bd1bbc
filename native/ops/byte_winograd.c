// A quantized 3x3 convolution at stride 1 with Winograd's F(2,3), in exact integers. winograd.c explains the method.
//
// A CPU without a dot-product instruction widens 8-bit values to 16 bits before it multiplies them. F(2,3) only adds
// and subtracts inputs, so its evaluated patches fit those same 16 bits, and the layer needs 2.25 times fewer
// multiplies. Python has evaluated the filters at twice their size along each axis, which keeps them whole numbers. So
// each interpolated sum is exactly four times the plain sum, and the results are the same to the last bit.
#include "winograd.h"

enum { TILE_SIDE = 2, SIDE = 4, POINTS = SIDE * SIDE, WIDENED = 16 };

typedef int16_t vi16 __attribute__((vector_size(WIDENED * sizeof(int16_t))));

// The scratch buffer holds a pixel of padding, the block's patches [point][tile][channel], and the products for one
// panel of output channels [point][tile][column]. Sizes are in bytes. A line between points spreads the cache's sets.
typedef struct {
    size_t padding, patch, patches, products;
} layout;

static layout layout_of(const armnb_winograd *layer) {
    const size_t line = 64, channels = layer->image.in_channels, tiles = layer->image.block_rows;
    const size_t patch = round_up(channels, layer->product.gemm->group) * sizeof(int16_t);
    return (layout){round_up(channels, line), patch, round_up(tiles * patch, 2 * line) + line,
                    round_up(tiles * layer->product.gemm->columns * sizeof(int32_t), 2 * line) + line};
}

static size_t scratch_size(const void *params) {
    const layout sizes = layout_of(params);
    return sizes.padding + POINTS * (sizes.patches + sizes.products);
}

INLINE void evaluate(vi16 *to, const vi16 *d) {
    to[0] = d[2] - d[0], to[1] = d[2] + d[1], to[2] = d[2] - d[1], to[3] = d[3] - d[1];
}

// A partial sum may wrap around, which unsigned integers do exactly. The final sum fits.
INLINE void interpolate(vu32 *to, const vu32 *m) { to[0] = m[0] + m[1] + m[2], to[1] = m[1] - m[2] + m[3]; }

INLINE void evaluate_patch(char *to, size_t stride, const armnb_work *work, corner at) {
    const armnb_convolution *image = &((const armnb_winograd *)work->params)->image;
    const size_t channels = image->in_channels;
    const uint8_t flip = image->input.type == ARMNB_INT8 ? 0x80 : 0;
    const int16_t zero = (int16_t)(image->input.zero_point + flip);
    const uint8_t *pixels[SIDE][SIDE];
    UNROLL for (size_t i = 0; i < SIDE; i++) {
        const size_t y = at.y + i - image->y.before, row = (at.image * image->y.size + y) * image->x.size;
        UNROLL for (size_t j = 0; j < SIDE; j++) {
            const size_t x = at.x + j - image->x.before;
            const bool is_inside = y < image->y.size && x < image->x.size;
            pixels[i][j] = is_inside ? (const uint8_t *)work->inputs[0] + (row + x) * channels : work->scratch;
        }
    }
    for (size_t next = 0; next < channels; next += WIDENED) {
        const size_t channel = min_size(next, channels - WIDENED);  // the last ones overlap their neighbours
        vi16 rows[SIDE][SIDE], line[SIDE], points[SIDE];
        UNROLL for (int i = 0; i < SIDE; i++) {
            UNROLL for (int j = 0; j < SIDE; j++) {
                int16_t steps[WIDENED];
                widen_16(steps, pixels[i][j] + channel, flip, zero);
                memcpy(&line[j], steps, sizeof steps);
            }
            evaluate(rows[i], line);
        }
        char *point = to + channel * sizeof(int16_t);
        UNROLL for (int j = 0; j < SIDE; j++) {
            UNROLL for (int i = 0; i < SIDE; i++) line[i] = rows[i][j];
            evaluate(points, line);
            UNROLL for (int i = 0; i < SIDE; i++, point += stride) memcpy(point, &points[i], sizeof points[i]);
        }
    }
}

// Interpolates, rescales and stores some channels of one tile. `products` points at the first of those channels.
INLINE void finish_tile(const char *products, size_t stride, const armnb_work *work, const armnb_format *format,
                        corner at, range channels) {
    const armnb_convolution *image = &((const armnb_winograd *)work->params)->image;
    const size_t pixel_size = image->out_stride, row_size = image->x.count * pixel_size;
    const size_t first = (at.image * image->y.count + at.y) * row_size + at.x * pixel_size;
    // The last pixel is stored first. So a pixel beyond the edge can go to its neighbour's place, and be overwritten.
    const size_t right = at.x + 1 < image->x.count ? pixel_size : 0, down = at.y + 1 < image->y.count ? row_size : 0;
    const size_t offsets[4] = {down + right, down, right, 0};
    const int32_t *biases = image->bias;
    const float *scales = image->scales;
    char *output = (char *)work->output + first;
    for (size_t channel = channels.begin; channel < channels.end; channel += LANES, products += sizeof(vi32)) {
        vu32 columns[SIDE][TILE_SIDE], line[SIDE], sums[TILE_SIDE];
        const char *from = products;
        UNROLL for (int j = 0; j < SIDE; j++) {
            UNROLL for (int i = 0; i < SIDE; i++, from += stride) {
                OPAQUE(from);
                line[i] = (vu32)vi32_load((const int32_t *)from);
            }
            interpolate(columns[j], line);
        }
        const vi32 bias = vi32_load(biases + channel);
        const vf32 scale = vf32_load(scales + channel);
        vf32 steps[4];
        UNROLL for (int i = 0; i < TILE_SIDE; i++) {
            UNROLL for (int j = 0; j < SIDE; j++) line[j] = columns[j][i];
            interpolate(sums, line);
            UNROLL for (int j = 0; j < TILE_SIDE; j++) steps[3 - (i * TILE_SIDE + j)] =
                vf32_from_i32(((vi32)sums[j] >> 2) + bias) * scale;
        }
        store_vectors(output + channel, offsets, steps, 4, channels.end - channel, format, true);
    }
}

static void winograd_integer(armnb_work *work, size_t begin, size_t end) {
    const armnb_winograd *layer = work->params;
    const armnb_convolution *image = &layer->image;
    const armnb_kernel *gemm = layer->product.gemm;
    const armnb_format format = image->output;  // a copy, which no store can change, stays in registers
    const tile_share share = tiles_of(layer, begin, end, TILE_SIDE);
    const layout sizes = layout_of(layer);
    char *patches = (char *)work->scratch + sizes.padding, *products = patches + POINTS * sizes.patches;
    memset(work->scratch, image->input.zero_point, sizes.padding);

    armnb_gemm_block block = {.layer = &layer->product, .input_stride = sizes.patch, .depth = image->in_channels};
    for (size_t first = share.tiles.begin; first < share.tiles.end; first += block.rows) {
        block.rows = min_size(image->block_rows, share.tiles.end - first);
        const corner start = corner_of(image, first, TILE_SIDE);
        corner at = start;
        for (size_t t = 0; t < block.rows; t++, at = next_corner(image, at, TILE_SIDE))
            evaluate_patch(patches + t * sizes.patch, sizes.patches, work, at);
        for (block.column = share.channels.begin; block.column < share.channels.end; block.column += gemm->columns) {
            for (size_t point = 0; point < POINTS; point++) {
                block.input = patches + point * sizes.patches;
                block.weights = (const char *)layer->product.weights +
                                (block.column * POINTS + point * gemm->columns) * sizes.patch;
                block.output = products + point * sizes.products;
                gemm->multiply(&block);
            }
            const range channels = {block.column, min_size(block.column + gemm->columns, share.channels.end)};
            at = start;
            for (size_t t = 0; t < block.rows; t++, at = next_corner(image, at, TILE_SIDE))
                finish_tile(products + t * gemm->columns * sizeof(int32_t), sizes.products, work, &format, at,
                            channels);
        }
    }
}

KERNEL_TABLE(byte_winograd) = {
    KERNEL("winograd_integer", "winograd_integer", .run = winograd_integer, .scratch_size = scratch_size),
    END_OF_TABLE,
};
