// Convolution2d and FullyConnected as a matrix product: a row for each output pixel, a column for each channel.
//
// A row holds all that its pixel's window covers. Only one block of rows exists at a time, in a scratch buffer
// that stays in cache, so there is never a full im2col matrix. Packing also brings 8-bit inputs into the form that
// the kernel multiplies. Where the input already is that matrix (1x1 windows), it is read in place.
//
// Every tile of rows reads a whole panel of weights, so a panel has to stay in the L2 cache. A very deep float product
// has panels that are too large for that, and is summed in slices of its depth. The terms keep their order.
#include "gemm.h"
#include "one_row.h"
#include "packing.h"

enum { CACHED_WEIGHTS = 128 * 1024 };
enum { SLICED_COLUMNS = 512 };  // so many columns go through the slices together, and their sums stay in the cache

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

// The scratch memory holds the sums of the rows, then the packed rows, and then any sums that wait for the next slice.
static size_t waiting_sums_offset(const armnb_convolution *layer) {
    return row_sums_size(layer) + layer->block_rows * padded_row_size(layer);
}

static size_t scratch_size(const void *params) {
    const armnb_convolution *layer = params;
    const size_t sums = layer->block_depth ? layer->block_rows * SLICED_COLUMNS : 0;
    return waiting_sums_offset(layer) + sums * sizeof(float);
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
    const packer packer = packer_for(layer, work->inputs[0], padded_row_size(layer), form);
    char *rows = (char *)work->scratch + row_sums_size(layer);
    block->input = rows;
    if (input_is_matrix(layer)) {
        const char *from = packer.input + pixel * block->depth * stored_size(form);
        block->input_stride = block->depth * packed_size(form);
        if (form == FLOATS || (form == NARROW && !packer.flip && block->depth % layer->gemm->group == 0)) {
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

static size_t panel_size(const armnb_convolution *layer) {
    return round_up(depth_of(layer), layer->gemm->group) * layer->gemm->columns * layer->gemm->weight_size;
}

// Points `block` at a panel's weights, and at the place of its results. The block's rows start at output pixel `pixel`.
INLINE void select_panel(armnb_gemm_block *block, const armnb_work *work, size_t pixel, size_t panel, size_t size) {
    const armnb_convolution *layer = block->layer;
    block->column = panel * layer->gemm->columns;
    const size_t corner = pixel * layer->out_stride + layer->out_first + block->column;
    block->weights = (const char *)layer->weights + panel * size;
    block->output = (char *)work->output + corner * element_size(&layer->output);
    block->residual = work->inputs[1] ? (const float *)work->inputs[1] + corner : NULL;
}

// Multiplies a single row by several panels at once, if the kernel gains from that. Returns how many panels it took.
INLINE size_t multiply_side_by_side(const armnb_gemm_block *block, const armnb_work *work, size_t pixel, range panels) {
    const armnb_convolution *layer = block->layer;
    const size_t columns = layer->gemm->columns, row = pixel * layer->out_stride + layer->out_first;
    const size_t full_panels = min_size(panels.end, layer->out_channels / columns) - panels.begin;
    const size_t count = panels_for_one_row(layer->gemm, full_panels);
    if (count == 0) return 0;
    multiply_one_row(layer, (const float *)block->input, block->depth, panels.begin * columns,
                     (panels.begin + count) * columns, (float *)work->output + row,
                     work->inputs[1] ? (const float *)work->inputs[1] + row : NULL);
    return count;
}

// Integer kernels prefetch nothing, so their loop over the panels is the plain one.
INLINE void multiply_integers(armnb_gemm_block *block, const armnb_work *work, size_t pixel, range panels) {
    const size_t size = panel_size(block->layer);
    for (size_t panel = panels.begin; panel < panels.end; panel++) {
        select_panel(block, work, pixel, panel, size);
        block->layer->gemm->multiply(block);
    }
}

INLINE void multiply_whole_depth(armnb_gemm_block *block, const armnb_work *work, size_t pixel, range panels) {
    const armnb_convolution *layer = block->layer;
    const size_t count = panels.end - panels.begin, size = panel_size(layer);
    const size_t rows_size = block->rows * block->input_stride;
    // Few weights stay in cache, and then it is the next block of rows that has to come from afar.
    const bool weights_stay = count * size <= CACHED_WEIGHTS && input_is_matrix(layer);
    const size_t next_rows_share = divide_up(rows_size, count);
    size_t panel = panels.begin;
    if (block->rows == 1) {
        panel += multiply_side_by_side(block, work, pixel, panels);
    } else {
        plan_prefetch(block, weights_stay ? next_rows_share : size);
    }
    for (; panel < panels.end; panel++) {
        select_panel(block, work, pixel, panel, size);
        block->ahead = weights_stay ? block->input + rows_size + (panel - panels.begin) * next_rows_share
                                    : (const char *)block->weights + size;
        layer->gemm->multiply(block);
    }
}

static void multiply_in_slices(const armnb_gemm_block *whole, const armnb_work *work, size_t pixel, range panels) {
    const armnb_convolution *layer = whole->layer;
    const size_t columns = layer->gemm->columns, size = panel_size(layer), term_size = columns * sizeof(float);
    float *waiting = (float *)((char *)work->scratch + waiting_sums_offset(layer));
    armnb_gemm_block slice = *whole;
    for (size_t first = 0; first < whole->depth; first += slice.depth) {
        slice.depth = min_size(layer->block_depth, whole->depth - first);
        slice.input = whole->input + first * sizeof(float);
        plan_prefetch(&slice, slice.depth * term_size);
        const size_t next = first + slice.depth;
        const char *next_slice = (const char *)layer->weights + panels.begin * size + next * term_size;
        for (size_t panel = panels.begin; panel < panels.end; panel++) {
            float *sums = waiting + (panel - panels.begin) * slice.rows * columns;
            select_panel(&slice, work, pixel, panel, size);
            slice.weights = (const char *)slice.weights + first * term_size;
            slice.ahead = panel + 1 < panels.end ? (const char *)slice.weights + size : next_slice;
            slice.sums_so_far = first > 0 ? sums : NULL;
            slice.unfinished_sums = next < whole->depth ? sums : NULL;
            layer->gemm->multiply(&slice);
        }
    }
}

INLINE void multiply_floats(armnb_gemm_block *block, const armnb_work *work, size_t pixel, range panels) {
    const armnb_kernel *gemm = block->layer->gemm;
    if (!block->layer->block_depth || block->rows <= gemm->rows) {  // a single tile reads each weight only once anyway
        multiply_whole_depth(block, work, pixel, panels);
        return;
    }
    const size_t together = SLICED_COLUMNS / gemm->columns;
    for (size_t panel = panels.begin; panel < panels.end; panel += together)
        multiply_in_slices(block, work, pixel, (range){panel, min_size(panel + together, panels.end)});
}

static void convolve(armnb_work *work, share own) {
    const armnb_convolution *layer = work->params;
    const armnb_kernel *gemm = layer->gemm;
    const size_t end_channel = min_size(own.panels.end * gemm->columns, layer->out_channels);
    const range channels = {layer->out_first + own.panels.begin * gemm->columns, layer->out_first + end_channel};

    armnb_gemm_block block = {.layer = layer, .depth = depth_of(layer)};
    for (size_t pixel = own.rows.begin; pixel < own.rows.end; pixel += block.rows) {
        block.rows = min_size(layer->block_rows, own.rows.end - pixel);
        if (gemm->input_size == packed_size(FLOATS)) {
            pack_block(&block, work, pixel, FLOATS);
            multiply_floats(&block, work, pixel, own.panels);
        } else if (gemm->input_size == packed_size(WIDE)) {
            pack_block(&block, work, pixel, WIDE);
            multiply_integers(&block, work, pixel, own.panels);
        } else {
            pack_block(&block, work, pixel, NARROW);
            multiply_integers(&block, work, pixel, own.panels);
        }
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
