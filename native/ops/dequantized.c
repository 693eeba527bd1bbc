// Layers that turn narrow weights into floats only as they need them.
//
// The product keeps its inputs in float. It decodes one panel of weights into the scratch buffer, and multiplies a
// block of rows by that. For each block of terms, a packed panel holds its columns' scales, then their zero points as
// floats if they differ, then a row of bytes for each term, or with 4 bits for each pair of terms.
#include "gemm.h"
#include "rounding.h"

static size_t packed_block_size(const armnb_scaled_product *layer) {
    const size_t rows = divide_up(layer->block_size * layer->bits, 8);
    return layer->product.gemm->columns * ((1 + (size_t)layer->has_zero_points) * sizeof(float) + rows);
}

static size_t scratch_size(const void *params) {
    const armnb_scaled_product *layer = params;
    return (layer->blocks * layer->block_size + 1) * layer->product.gemm->columns * sizeof(float);
}

static void decode_panel(float *to, const char *from, const armnb_scaled_product *layer) {
    const size_t width = layer->product.gemm->columns, terms = layer->block_size, step = packed_block_size(layer);
    for (size_t block = 0; block < layer->blocks; block++, from += step, to += terms * width) {
        const float *scales = (const float *)from, *zero_points = scales + width;
        const uint8_t *codes = (const uint8_t *)(scales + (1 + (size_t)layer->has_zero_points) * width);
        for (size_t column = 0; column < width; column += LANES) {
            const vf32 scale = vf32_load(scales + column);
            const vf32 zero =
                layer->has_zero_points ? vf32_load(zero_points + column) : vf32_splat((float)layer->zero_point);
            for (size_t k = 0; k < terms && layer->bits == 8; k++) {
                vf32_store(to + k * width + column,
                           (vf32_from_i32(vi32_load_u8(codes + k * width + column)) - zero) * scale);
            }
            for (size_t k = 0; k < terms && layer->bits == 4; k += 2) {
                const vi32 both = vi32_load_u8(codes + k / 2 * width + column);
                vf32_store(to + k * width + column, (vf32_from_i32(both & 15) - zero) * scale);
                vf32_store(to + (k + 1) * width + column, (vf32_from_i32(both >> 4) - zero) * scale);
            }
        }
    }
}

// A single row uses each weight once, so the weights go from their bytes straight into the sums.
enum { ROW_COLUMNS = 16, ROW_VECTORS = ROW_COLUMNS / LANES, READ_AHEAD = 2048 };

INLINE void add_block(vf32 *totals, const float *input, size_t terms, const float *scales, const uint8_t *codes,
                      const armnb_scaled_product *layer, const int bits) {
    const size_t width = layer->product.gemm->columns;
    vf32 zeros[ROW_VECTORS], even[ROW_VECTORS], odd[ROW_VECTORS];
    UNROLL for (int v = 0; v < ROW_VECTORS; v++) {
        zeros[v] =
            layer->has_zero_points ? vf32_load(scales + width + v * LANES) : vf32_splat((float)layer->zero_point);
        even[v] = odd[v] = vf32_splat(0);
    }
    for (size_t k = 0; k < terms; k += 2, codes += width * bits / 4) {
        const bool has_second = k + 1 < terms;
        const vf32 first = vf32_splat(input[k]), second = vf32_splat(has_second ? input[k + 1] : 0);
        __builtin_prefetch(codes + READ_AHEAD);
        UNROLL for (int v = 0; v < ROW_VECTORS; v++) {
            const vi32 bytes = vi32_load_u8(codes + v * LANES);
            const vi32 next = bits == 4 ? bytes >> 4 : vi32_load_u8(codes + has_second * width + v * LANES);
            even[v] = vf32_fma(first, vf32_from_i32(bits == 4 ? bytes & 15 : bytes) - zeros[v], even[v]);
            odd[v] = vf32_fma(second, vf32_from_i32(next) - zeros[v], odd[v]);
        }
    }
    UNROLL for (int v = 0; v < ROW_VECTORS; v++) totals[v] =
        vf32_fma(even[v] + odd[v], vf32_load(scales + v * LANES), totals[v]);
}

// Computes ROW_COLUMNS channels, from `column` on.
static void multiply_one_row(const armnb_work *work, size_t column) {
    const armnb_scaled_product *layer = work->params;
    const armnb_convolution *product = &layer->product;
    const size_t width = product->gemm->columns, step = packed_block_size(layer), inner = column % width;
    const char *packed = (const char *)product->weights + column / width * layer->blocks * step;
    vf32 totals[ROW_VECTORS];
    UNROLL for (int v = 0; v < ROW_VECTORS; v++) totals[v] =
        vf32_load((const float *)product->bias + column + v * LANES);
    for (size_t first = 0; first < product->in_channels; first += layer->block_size, packed += step) {
        const float *input = (const float *)work->inputs[0] + first, *scales = (const float *)packed;
        const uint8_t *codes = (const uint8_t *)(scales + (1 + (size_t)layer->has_zero_points) * width);
        const size_t terms = min_size(layer->block_size, product->in_channels - first);
        if (layer->bits == 4) {
            add_block(totals, input, terms, scales + inner, codes + inner, layer, 4);
        } else {
            add_block(totals, input, terms, scales + inner, codes + inner, layer, 8);
        }
    }
    for (size_t v = 0; v < ROW_VECTORS && column < product->out_channels; v++, column += LANES) {
        const size_t count = product->out_channels - column;
        if (work->inputs[1])
            totals[v] += load_elements((const float *)work->inputs[1] + column, count, ARMNB_FLOAT32, 0);
        store_floats((float *)work->output + column, vf32_clamp(totals[v], product->output.low, product->output.high),
                     count);
    }
}

static void dequantized_product(armnb_work *work, size_t begin, size_t end) {
    const armnb_scaled_product *layer = work->params;
    const armnb_convolution *product = &layer->product;
    const size_t depth = product->in_channels, width = product->gemm->columns;
    const size_t panel_size = layer->blocks * packed_block_size(layer);
    const share own = share_of(product, product->batch, begin, end);
    const range channels = {own.panels.begin * width, min_size(own.panels.end * width, product->out_channels)};
    if (product->batch == 1 && width % ROW_COLUMNS == 0) {
        for (size_t column = channels.begin; column < channels.end; column += ROW_COLUMNS)
            multiply_one_row(work, column);
        finish_pixels(work, 0, 1, channels, product->out_stride);
        return;
    }
    armnb_gemm_block block = {
        .layer = product, .input_stride = depth * sizeof(float), .depth = depth, .weights = work->scratch};
    for (size_t row = own.rows.begin; row < own.rows.end; row += block.rows) {
        block.rows = min_size(product->block_rows, own.rows.end - row);
        block.input = (const char *)work->inputs[0] + row * block.input_stride;
        plan_prefetch(&block, panel_size);
        for (size_t panel = own.panels.begin; panel < own.panels.end; panel++) {
            const char *packed = (const char *)product->weights + panel * panel_size;
            decode_panel(work->scratch, packed, layer);
            block.column = panel * width;
            const size_t corner = row * product->out_stride + block.column;
            block.ahead = packed + panel_size;
            block.output = (float *)work->output + corner;
            block.residual = work->inputs[1] ? (const float *)work->inputs[1] + corner : NULL;
            product->gemm->multiply(&block);
        }
        finish_pixels(work, row, block.rows, channels, product->out_stride);
    }
}

// The indices come from a tensor, so Python could not check them. This kernel does.
static void dequantized_gather(armnb_work *work, size_t begin, size_t end) {
    const armnb_scaled_gather *layer = work->params;
    const size_t bits = layer->bits;
    for (size_t item = begin; item < end; item++) {
        const int64_t index = load_index(work->inputs[1], item, layer->index_size), rows = (int64_t)layer->rows;
        if (index < -rows || index >= rows) {
            work->status = ARMNB_BAD_DATA;
            return;
        }
        const size_t row = (size_t)(index < 0 ? index + rows : index);
        const uint8_t *codes = (const uint8_t *)work->inputs[0] + row * layer->row_bytes;
        float *output = (float *)work->output + item * layer->width;
        for (size_t first = 0, block = 0; first < layer->width; first += layer->block_size, block++) {
            const float scale = layer->scales[row * layer->scale_strides[0] + block * layer->scale_strides[1]];
            const float zero =
                layer->zero_points[row * layer->zero_point_strides[0] + block * layer->zero_point_strides[1]];
            for (size_t k = first; k < min_size(first + layer->block_size, layer->width); k++) {
                const int code = codes[k * bits / 8] >> k * bits % 8 & ((1 << bits) - 1);
                output[k] = ((float)(layer->is_signed ? (int8_t)code : code) - zero) * scale;
            }
        }
    }
}

// The first step of a QuantizedConvolution2d. The output has room for the bytes that rounding overruns.
static void round_images(armnb_work *work, size_t begin, size_t end) {
    const armnb_rounded_images *layer = work->params;
    encoding *codes = work->more_outputs[0];
    for (size_t image = 0; begin < end && image < layer->images; image++) {
        const size_t first = image * layer->image_size;
        const float *pixels = (const float *)work->inputs[0] + first;
        codes[image] = covering(find_extremes(pixels, layer->image_size));
        round_in_range((uint8_t *)work->output + first, pixels, layer->image_size, codes[image], 0);
    }
}

KERNEL_TABLE(dequantized) = {
    KERNEL("round_images", "round_images", .run = round_images),
    KERNEL("dequantized_product", "dequantized_product", .run = dequantized_product, .scratch_size = scratch_size),
    KERNEL("dequantized_gather", "dequantized_gather", .run = dequantized_gather),
    END_OF_TABLE,
};
