// A convolution that reads its windows in place, for layers with few output channels, such as a model's first.
//
// Packing the windows copies each input once for every tap that reads it, and few channels do not repay that. Here a
// band of input rows is copied once, with its padding, and in the form that the kernel multiplies. In NHWC each row of
// a window is then one span, which a tile reads in place. An integer kernel reads a little past a span, to fill its
// last group of terms; the weights for those terms are 0.
#include "gemm.h"
#include "packing.h"

static size_t band_height(const armnb_direct *layer, size_t rows) {
    return (rows - 1) * layer->image.y.stride + span_of(&layer->image.y);
}

static size_t band_row_size(const armnb_direct *layer) {
    return layer->width * layer->image.in_channels * layer->image.gemm->input_size;
}

static size_t scratch_size(const void *params) {
    const armnb_direct *layer = params;
    return band_height(layer, layer->image.block_rows) * band_row_size(layer) + CHUNK * sizeof(float);
}

// Copies one input row into the band, with the padding at its sides. Each part overwrites what the one before overran.
INLINE void stage_row(char *to, const char *from, const armnb_direct *layer, packer packer, const packed_form form) {
    const armnb_convolution *image = &layer->image;
    const size_t channels = image->in_channels, left = image->x.before, inside = image->x.size;
    pack_padding(to, 1, left * channels, packer, form);
    to += left * packer.row_size;
    if (image->in_stride == channels) {
        pack_span(to, from, 0, 1, inside * channels, packer, form);
    } else {
        pack_span(to, from, image->in_stride * stored_size(form), inside, channels, packer, form);
    }
    pack_padding(to + inside * packer.row_size, 1, (layer->width - left - inside) * channels, packer, form);
}

// Copies the input rows under `rows` output rows into the scratch memory. Output rows are counted through the batch.
INLINE void stage_band(const armnb_work *work, size_t first, size_t rows, const packed_form form) {
    const armnb_direct *layer = work->params;
    const armnb_convolution *image = &layer->image;
    const packer packer = packer_for(image, work->inputs[0], image->in_channels * packed_size(form), form);
    const size_t row_size = image->x.size * image->in_stride * stored_size(form);
    const char *pixels = packer.input + first / image->y.count * image->y.size * row_size;
    const size_t top = first % image->y.count * image->y.stride - image->y.before;
    for (size_t row = 0; row < band_height(layer, rows); row++) {
        if (row % image->y.dilation > (rows - 1) * image->y.stride) continue;  // it lies between all taps
        char *to = (char *)work->scratch + row * band_row_size(layer);
        if (top + row < image->y.size) {
            stage_row(to, pixels + (top + row) * row_size, layer, packer, form);
        } else {
            pack_padding(to, 1, layer->width * image->in_channels, packer, form);
        }
    }
}

static void multiply_band(armnb_work *work, size_t first, size_t rows) {
    const armnb_direct *layer = work->params;
    const armnb_convolution *image = &layer->image;
    const armnb_kernel *gemm = image->gemm;
    armnb_gemm_block block = {.layer = image,
                              .input = work->scratch,
                              .rows = rows * image->x.count,
                              .depth = layer->span,
                              .windows = &layer->windows};

    // The input rows that the next band adds arrive while this band is multiplied.
    const size_t row_size = image->x.size * image->in_stride * element_size(&image->input);
    const size_t top = first / image->y.count * image->y.size + first % image->y.count * image->y.stride;
    const size_t next_row = top + band_height(layer, rows) - image->y.before;
    const size_t for_each_panel = rows * image->y.stride * row_size / divide_up(image->out_channels, gemm->columns);
    block.ahead = (const char *)((uintptr_t)work->inputs[0] + next_row * row_size);
    plan_prefetch(&block, for_each_panel);

    const size_t column_size = layer->windows.span_count * layer->span * gemm->weight_size;
    for (; block.column < image->out_channels; block.column += gemm->columns, block.ahead += for_each_panel) {
        const size_t corner = first * image->x.count * image->out_stride + image->out_first + block.column;
        block.weights = (const char *)image->weights + block.column * column_size;
        block.output = (char *)work->output + corner * element_size(&image->output);
        block.residual = work->inputs[1] ? (const float *)work->inputs[1] + corner : NULL;
        gemm->multiply(&block);
    }
    const range channels = {image->out_first, image->out_first + image->out_channels};
    finish_pixels(work, first * image->x.count, block.rows, channels, image->out_stride);
}

static void direct(armnb_work *work, size_t begin, size_t end) {
    const armnb_convolution *image = &((const armnb_direct *)work->params)->image;
    for (size_t rows; begin < end; begin += rows) {
        rows = min_size(min_size(image->block_rows, end - begin), image->y.count - begin % image->y.count);
        if (image->gemm->input_size == packed_size(FLOATS)) {
            stage_band(work, begin, rows, FLOATS);
        } else if (image->gemm->input_size == packed_size(WIDE)) {
            stage_band(work, begin, rows, WIDE);
        } else {
            stage_band(work, begin, rows, NARROW);
        }
        multiply_band(work, begin, rows);
    }
}

KERNEL_TABLE(direct) = {
    KERNEL("direct", "direct", .run = direct, .scratch_size = scratch_size),
    END_OF_TABLE,
};
