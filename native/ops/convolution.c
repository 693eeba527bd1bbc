// Convolution2d and FullyConnected as a matrix product: a row for each output pixel, a column for each channel.
//
// A row holds all that its pixel's window covers. Only one block of rows exists at a time, in a scratch buffer
// that stays in cache, so there is never a full im2col matrix. Packing also brings 8-bit inputs into the form that
// the kernel multiplies. Where the input already is that matrix (1x1 windows), it is read in place.
#include "gemm.h"
#include "one_row.h"
#include "packing.h"

enum { CACHED_WEIGHTS = 128 * 1024 };

static size_t depth_of(const armnb_convolution *layer) {
    return layer->y.kernel * layer->x.kernel * layer->in_channels;
}

static bool is_identity(const armnb_sweep *sweep) {
    return sweep->kernel == 1 && sweep->stride == 1 && sweep->count == sweep->size;
}

static bool input_is_matrix(const armnb_convolution *layer) {
    return is_identity(&layer->y) && is_identity(&layer->x) && layer->in_stride == layer->in_channels;
}

static size_t row_sums_size(const armnb_convolution *layer) {
    return round_up(layer->block_rows * sizeof(int32_t), 64);
}

static size_t padded_row_size(const armnb_convolution *layer) {
    return round_up(depth_of(layer) + CHUNK - 1, CHUNK) * layer->gemm->input_size;
}

static size_t scratch_size(const void *params) {
    const armnb_convolution *layer = params;
    return row_sums_size(layer) + layer->block_rows * padded_row_size(layer);
}

// ---- Packing ----

INLINE void sum_rows(int32_t *sums, const armnb_gemm_block *block, const packed_form form) {
    for (size_t r = 0; r < block->rows; r++) {
        const void *row = block->input + r * block->input_stride;
        int32_t sum = 0;
        if (form == NARROW && block->layer->gemm->unsigned_input) {
            for (size_t k = 0; k < block->depth; k++) sum += ((const uint8_t *)row)[k];
        } else {
            for (size_t k = 0; k < block->depth; k++)
                sum += form == WIDE ? ((const int16_t *)row)[k] : ((const int8_t *)row)[k];
        }
        sums[r] = sum;
    }
}

// Points `block` at its rows, which start at output pixel `pixel`. A kernel may read a little past a row, to fill
// its last group of terms; the weights for those are 0.
INLINE void pack_block(armnb_gemm_block *block, const armnb_work *work, size_t pixel, const packed_form form) {
    const armnb_convolution *layer = block->layer;
    const bool to_unsigned = form == WIDE || layer->gemm->unsigned_input;
    const bool flips = layer->input.type == (to_unsigned ? ARMNB_INT8 : ARMNB_UINT8);
    const size_t input_count = layer->batch * layer->y.size * layer->x.size * layer->in_stride;
    const packer packer = {
        .input = (const char *)work->inputs[0] + layer->in_first * stored_size(form),
        .input_end = (const char *)work->inputs[0] + input_count * stored_size(form),
        .row_size = padded_row_size(layer),
        .flip = flips ? 0x80 : 0,
        .zero = (int16_t)(layer->input.zero_point + (!flips        ? 0
                                                     : to_unsigned ? 128
                                                                   : -128)),
    };
    char *rows = (char *)work->scratch + row_sums_size(layer);
    block->input = rows;
    if (input_is_matrix(layer)) {
        const char *from = packer.input + pixel * block->depth * stored_size(form);
        block->input_stride = block->depth * packed_size(form);
        if (form == FLOATS || (form == NARROW && !flips && block->depth % layer->gemm->group == 0)) {
            block->input = from;
        } else {
            pack_span(rows, from, 0, 1, block->rows * block->depth, packer, form);
        }
    } else {
        block->input_stride = packer.row_size;
        pack_windows(rows, layer, pixel, block->rows, packer, form);
    }
    if (form != FLOATS && layer->weight_zero_points) {
        sum_rows(work->scratch, block, form);
        block->row_sums = work->scratch;
    }
}

// ---- Multiplying ----

static void convolve(armnb_work *work, share own) {
    const armnb_convolution *layer = work->params;
    const armnb_kernel *gemm = layer->gemm;
    const size_t first_pixel = own.rows.begin, end_pixel = own.rows.end;
    const size_t first_panel = own.panels.begin, end_panel = own.panels.end;

    armnb_gemm_block block = {.layer = layer, .depth = depth_of(layer)};
    const size_t panel_size = round_up(block.depth, gemm->group) * gemm->columns * gemm->weight_size;
    for (size_t pixel = first_pixel; pixel < end_pixel; pixel += block.rows) {
        block.rows = min_size(layer->block_rows, end_pixel - pixel);
        if (gemm->input_size == packed_size(FLOATS)) {
            pack_block(&block, work, pixel, FLOATS);
        } else if (gemm->input_size == packed_size(WIDE)) {
            pack_block(&block, work, pixel, WIDE);
        } else {
            pack_block(&block, work, pixel, NARROW);
        }
        // Few weights stay in cache, and then it is the next block of rows that has to come from afar.
        const size_t panels = end_panel - first_panel, rows_size = block.rows * block.input_stride;
        const bool weights_stay = panels * panel_size <= CACHED_WEIGHTS && input_is_matrix(layer);
        plan_prefetch(&block, weights_stay ? divide_up(rows_size, panels) : panel_size);
        size_t panel = first_panel;
        if (block.rows == 1) {
            const size_t full_panels = min_size(end_panel, layer->out_channels / gemm->columns) - first_panel;
            const size_t row = pixel * layer->out_stride + layer->out_first;
            panel += panels_for_one_row(gemm, full_panels);
            if (panel > first_panel) {
                multiply_one_row(layer, (const float *)block.input, block.depth, first_panel * gemm->columns,
                                 panel * gemm->columns, (float *)work->output + row,
                                 work->inputs[1] ? (const float *)work->inputs[1] + row : NULL);
            }
        }
        for (; panel < end_panel; panel++) {
            block.column = panel * gemm->columns;
            const size_t corner = pixel * layer->out_stride + layer->out_first + block.column;
            block.weights = (const char *)layer->weights + panel * panel_size;
            block.ahead = weights_stay ? block.input + rows_size + (panel - first_panel) * rows_size / panels
                                       : (const char *)block.weights + panel_size;
            block.output = (char *)work->output + corner * element_size(&layer->output);
            block.residual = work->inputs[1] ? (const float *)work->inputs[1] + corner : NULL;
            gemm->multiply(&block);
        }
        const size_t end_channel = min_size(end_panel * gemm->columns, layer->out_channels);
        const range channels = {layer->out_first + first_panel * gemm->columns, layer->out_first + end_channel};
        finish_pixels(work, pixel, block.rows, channels, layer->out_stride);
    }
}

static void convolution(armnb_work *work, size_t begin, size_t end) {
    const armnb_convolution *layer = work->params;
    convolve(work, share_of(layer, layer->batch * layer->y.count * layer->x.count, begin, end));
}

// Does the convolution with rows of the output image as its items, for chain.c.
static void convolution_by_rows(armnb_work *work, size_t begin, size_t end) {
    const armnb_convolution *layer = work->params;
    const range panels = {0, divide_up(layer->out_channels, layer->gemm->columns)};
    convolve(work, (share){{begin * layer->x.count, end * layer->x.count}, panels});
}

KERNEL_TABLE(convolution) = {
    KERNEL("convolution_by_rows", "convolution", .run = convolution_by_rows, .scratch_size = scratch_size),
    KERNEL("convolution", "convolution", .run = convolution, .scratch_size = scratch_size),
    END_OF_TABLE,
};
