// Convolution2d and FullyConnected as a matrix product: a row for each output pixel, a column for each channel.
//
// A row holds all that its pixel's window covers. Only one block of rows exists at a time, in a scratch buffer
// that stays in cache, so there is never a full im2col matrix. Packing also brings 8-bit inputs into the form that
// the kernel multiplies. Where the input already is that matrix (1x1 windows), it is read in place.
#include "gemm.h"
#include "one_row.h"

// Packing moves this many elements at a time, and may overrun a row by less than that.
enum { CHUNK = 16, CACHED_WEIGHTS = 128 * 1024 };

typedef enum {
    FLOATS,
    WIDE,    // int16 steps, in which padding is 0
    NARROW,  // bytes, shifted by 128 if the kernel takes the other sign; the bias accounts for the zero point
} packed_form;

INLINE size_t stored_size(packed_form form) { return form == FLOATS ? sizeof(float) : 1; }
INLINE size_t packed_size(packed_form form) { return form == FLOATS ? sizeof(float) : form == WIDE ? 2 : 1; }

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

typedef struct {
    const char *input, *input_end;
    size_t row_size;  // bytes from one packed row to the next
    uint8_t flip;     // makes a stored byte unsigned (WIDE), or what the kernel takes (NARROW)
    int16_t zero;     // the zero point, flipped likewise
} packer;

INLINE void pack_chunk(char *to, const char *from, packer packer, const packed_form form) {
    if (form == FLOATS) {
        UNROLL for (int i = 0; i < CHUNK; i += LANES) vf32_store((float *)to + i, vf32_load((const float *)from + i));
    } else if (form == WIDE) {
        widen_16((int16_t *)to, (const uint8_t *)from, packer.flip, packer.zero);
    } else {
        uint8_t __attribute__((vector_size(CHUNK))) bytes;
        memcpy(&bytes, from, CHUNK);
        bytes ^= packer.flip;
        memcpy(to, &bytes, CHUNK);
    }
}

// Packs `length` elements for each of `rows` rows, whose sources are `from_stride` bytes apart.
INLINE void pack_span(char *to, const char *from, size_t from_stride, size_t rows, size_t length, packer packer,
                      const packed_form form) {
    const size_t in = stored_size(form), out = packed_size(form);
    if ((rows - 1) * from_stride + round_up(length, CHUNK) * in > (size_t)(packer.input_end - from)) {
        // At the very end of the input, whole chunks would read past it.
        for (size_t r = 0; r < rows; r++) {
            for (size_t i = 0; i < length; i += CHUNK) {
                float rest[CHUNK] = {0};
                const char *chunk = from + r * from_stride + i * in;
                if (CHUNK * in > (size_t)(packer.input_end - chunk)) chunk = memcpy(rest, chunk, (length - i) * in);
                pack_chunk(to + r * packer.row_size + i * out, chunk, packer, form);
            }
        }
    } else if (length <= CHUNK) {
        for (size_t r = 0; r < rows; r++) pack_chunk(to + r * packer.row_size, from + r * from_stride, packer, form);
    } else {
        for (size_t r = 0; r < rows; r++, to += packer.row_size, from += from_stride) {
            for (size_t i = 0; i < length; i += CHUNK) pack_chunk(to + i * out, from + i * in, packer, form);
        }
    }
}

INLINE void pack_padding(char *to, size_t rows, size_t length, packer packer, const packed_form form) {
    const size_t size = packed_size(form);
    for (size_t r = 0; r < rows; r++, to += packer.row_size) {
        for (size_t i = 0; i < length; i += CHUNK)
            memset(to + i * size, form == NARROW ? packer.zero : 0, CHUNK * size);
    }
}

// Packs `rows` neighbouring pixels of one output row, `taps` taps at a time. A tap that is padding for the first
// pixel is so for all. Taps go in order, so that each overwrites what the one before overran.
INLINE void pack_pixels(char *to, const armnb_convolution *layer, size_t image, size_t y, size_t x, size_t rows,
                        size_t taps, packer packer, const packed_form form) {
    const size_t pixel_size = layer->in_stride * stored_size(form), length = taps * layer->in_channels;
    for (size_t ky = 0; ky < layer->y.kernel; ky++) {
        const size_t in_y = input_index(&layer->y, y, ky);
        for (size_t kx = 0; kx < layer->x.kernel; kx += taps, to += length * packed_size(form)) {
            const size_t in_x = input_index(&layer->x, x, kx);
            if (in_y < layer->y.size && in_x < layer->x.size) {
                const char *from = packer.input + ((image * layer->y.size + in_y) * layer->x.size + in_x) * pixel_size;
                pack_span(to, from, layer->x.stride * pixel_size, rows, length, packer, form);
            } else {
                pack_padding(to, rows, length, packer, form);
            }
        }
    }
}

INLINE void pack_windows(char *to, const armnb_convolution *layer, size_t pixel, size_t count, packer packer,
                         const packed_form form) {
    const armnb_sweep *across = &layer->x;
    // In NHWC, a row of a window that touches no padding is one span.
    const range inner = inner_positions(across);
    const size_t inner_taps = across->dilation == 1 && layer->in_stride == layer->in_channels ? across->kernel : 1;

    size_t x = pixel % across->count, y = pixel / across->count % layer->y.count;
    size_t image = pixel / across->count / layer->y.count;
    while (count > 0) {
        const bool is_inner = x >= inner.begin && x < inner.end;
        const size_t rows = is_inner ? min_size(inner.end - x, count) : 1;
        pack_pixels(to, layer, image, y, x, rows, is_inner ? inner_taps : 1, packer, form);
        to += rows * packer.row_size;
        count -= rows;
        if ((x += rows) == across->count) {
            x = 0;
            if (++y == layer->y.count) y = 0, image++;
        }
    }
}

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

static void convolution(armnb_work *work, size_t begin, size_t end) {
    const armnb_convolution *layer = work->params;
    const armnb_kernel *gemm = layer->gemm;
    const share own = share_of(layer, layer->batch * layer->y.count * layer->x.count, begin, end);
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

KERNEL_TABLE(convolution) = {
    KERNEL("convolution", "convolution", .run = convolution, .scratch_size = scratch_size),
    END_OF_TABLE,
};
