// Float convolution without packing, for layers with few output channels, such as a model's first.
//
// Packing copies each input once for every tap that reads it, and few channels do not repay that. Here a band of input
// rows is copied once, with its padding. In NHWC each row of a window is then one span, which a tile reads in place.
#include "gemm.h"

static size_t band_height(const armnb_direct *layer, size_t rows) {
    return (rows - 1) * layer->image.y.stride + span_of(&layer->image.y);
}

static size_t scratch_size(const void *params) {
    const armnb_direct *layer = params;
    return band_height(layer, layer->image.block_rows) * layer->width * layer->image.in_channels * sizeof(float);
}

// The padding at the sides is already zero.
static void stage_row(float *to, const float *from, const armnb_convolution *image) {
    const size_t channels = image->in_channels;
    if (image->in_stride == channels) {
        copy_bytes(to, from, image->x.size * channels * sizeof(float));
        return;
    }
    const size_t width = image->x.size, in_stride = image->in_stride;
    if (channels % LANES == 0) {  // as in most groups
        for (size_t c = 0; c < channels; c += LANES) {
            for (size_t x = 0; x < width; x++) vf32_store(to + x * channels + c, vf32_load(from + x * in_stride + c));
        }
        return;
    }
    for (size_t x = 0; x < width; x++) copy_bytes(to + x * channels, from + x * in_stride, channels * sizeof(float));
}

static void direct(armnb_work *work, size_t begin, size_t end) {
    const armnb_direct *layer = work->params;
    const armnb_convolution *image = &layer->image;
    const size_t row_length = layer->width * image->in_channels, columns = image->gemm->columns;
    const size_t left = image->x.before * image->in_channels, inside = image->x.size * image->in_channels;
    float *band = work->scratch;
    for (size_t row = 0; row < band_height(layer, min_size(image->block_rows, end - begin)); row++) {
        memset(band + row * row_length, 0, left * sizeof(float));
        memset(band + row * row_length + left + inside, 0, (row_length - left - inside) * sizeof(float));
    }

    armnb_gemm_block block = {.layer = image, .input = work->scratch, .depth = layer->span, .windows = &layer->windows};
    for (size_t rows; begin < end; begin += rows) {
        const size_t y = begin % image->y.count, first_row = begin / image->y.count * image->y.size;
        rows = min_size(min_size(image->block_rows, end - begin), image->y.count - y);
        for (size_t row = 0; row < band_height(layer, rows); row++) {
            if (row % image->y.dilation > (rows - 1) * image->y.stride) continue;  // it lies between all taps
            const size_t in_y = y * image->y.stride + row - image->y.before;
            float *to = band + row * row_length + left;
            if (in_y < image->y.size) {
                stage_row(to,
                          (const float *)work->inputs[0] + (first_row + in_y) * image->x.size * image->in_stride +
                              image->in_first,
                          image);
            } else {
                memset(to, 0, inside * sizeof(float));
            }
        }
        block.rows = rows * image->x.count;
        // The input rows that the next band adds arrive while this band is multiplied.
        const size_t row_size = image->x.size * image->in_stride * sizeof(float);
        const size_t next_row = first_row + y * image->y.stride + band_height(layer, rows) - image->y.before;
        const size_t for_each_panel = rows * image->y.stride * row_size / divide_up(image->out_channels, columns);
        block.ahead = (const char *)((uintptr_t)work->inputs[0] + next_row * row_size);
        plan_prefetch(&block, for_each_panel);
        for (block.column = 0; block.column < image->out_channels; block.column += columns) {
            const size_t corner = begin * image->x.count * image->out_stride + image->out_first + block.column;
            block.weights = (const float *)image->weights + block.column * layer->windows.span_count * layer->span;
            block.output = (float *)work->output + corner;
            block.residual = work->inputs[1] ? (const float *)work->inputs[1] + corner : NULL;
            image->gemm->multiply(&block);
            block.ahead += for_each_panel;
        }
        const range channels = {image->out_first, image->out_first + image->out_channels};
        finish_pixels(work, begin * image->x.count, block.rows, channels, image->out_stride);
    }
}

KERNEL_TABLE(direct) = {
    KERNEL("direct", "direct", .run = direct, .scratch_size = scratch_size),
    END_OF_TABLE,
};
