// BatchMatMul. Its right operand is known only at run time, so each panel of it is packed just before it is multiplied.
//
// Float rows of the left operand are read in place. 8-bit operands both become 16-bit steps.
#include "gemm.h"
#include "transpose.h"

static size_t padded_depth(const armnb_matmul *layer) { return round_up(layer->depth, layer->product.gemm->group); }

static size_t panel_size(const armnb_matmul *layer) {
    return round_up(padded_depth(layer) * layer->product.gemm->columns * layer->product.gemm->weight_size, 64);
}

static size_t scratch_size(const void *params) {
    const armnb_matmul *layer = params;
    const bool widens = layer->y.type != ARMNB_FLOAT32;
    return panel_size(layer) + widens * layer->rows * padded_depth(layer) * sizeof(int16_t);
}

static void pack_floats(float *to, const float *from, size_t columns, const armnb_matmul *layer) {
    const size_t width = layer->product.gemm->columns;
    if (columns < width) memset(to, 0, panel_size(layer));
    if (layer->y_column_stride == 1) {
        for (size_t k = 0; k < layer->depth; k++)
            copy_bytes(to + k * width, from + k * layer->y_depth_stride, columns * sizeof(float));
    } else {
        transpose((char *)to, (ptrdiff_t)(width * sizeof(float)), (const char *)from,
                  (ptrdiff_t)(layer->y_column_stride * sizeof(float)), (ptrdiff_t)layer->depth, (ptrdiff_t)columns,
                  sizeof(float));
    }
}

INLINE int16_t step_of(uint8_t byte, armnb_format format) {
    return (int16_t)((format.type == ARMNB_INT8 ? (int8_t)byte : byte) - format.zero_point);
}

static void pack_steps(int16_t *to, const uint8_t *from, size_t columns, const armnb_matmul *layer) {
    const size_t width = layer->product.gemm->columns, group = layer->product.gemm->group;
    const armnb_format format = layer->y;
    memset(to, 0, panel_size(layer));
    for (size_t k = 0; k < layer->depth; k++, from += layer->y_depth_stride) {
        int16_t *row = to + (k - k % group) * width + k % group;
        for (size_t c = 0; c < columns; c++) row[c * group] = step_of(from[c * layer->y_column_stride], format);
    }
}

static void widen_rows(int16_t *to, const uint8_t *from, const armnb_matmul *layer) {
    const armnb_format format = layer->product.input;
    const size_t depth = layer->depth, padded = padded_depth(layer);
    for (size_t row = 0; row < layer->rows; row++, to += padded, from += layer->x_row_stride) {
        for (size_t k = 0; k < depth; k++) to[k] = step_of(from[k], format);
        for (size_t k = depth; k < padded; k++) to[k] = 0;
    }
}

// Where the matrices of one product of the batch start, in elements.
typedef struct {
    size_t x, y, output;
} starts;

static starts locate(const armnb_matmul *layer, size_t product) {
    starts at = {0, 0, 0};
    for (size_t i = layer->batch_rank; i-- > 0; product /= layer->batch[i].size) {
        const armnb_batch_axis axis = layer->batch[i];
        const size_t index = product % axis.size;
        at = (starts){at.x + index * axis.x, at.y + index * axis.y, at.output + index * axis.output};
    }
    return at;
}

static void matmul(armnb_work *work, size_t begin, size_t end) {
    const armnb_matmul *layer = work->params;
    const armnb_convolution *product = &layer->product;
    const size_t width = product->gemm->columns, panels = divide_up(product->out_channels, width);
    armnb_convolution panel = *product;  // each panel counts as a layer, so that all can have one bias and scales
    armnb_gemm_block block = {.layer = &panel, .rows = layer->rows, .depth = layer->depth, .weights = work->scratch};
    starts at = {0, 0, 0};
    for (size_t item = begin; item < end; item++) {
        const size_t column = item % panels * width, columns = min_size(width, product->out_channels - column);
        const bool is_new_product = item == begin || column == 0;
        if (is_new_product) at = locate(layer, item / panels);
        panel.out_channels = columns;
        const size_t corner = at.y + column * layer->y_column_stride;
        if (layer->y.type == ARMNB_FLOAT32) {
            pack_floats(work->scratch, (const float *)work->inputs[1] + corner, columns, layer);
            block.input = (const char *)work->inputs[0] + at.x * sizeof(float);
            block.input_stride = layer->x_row_stride * sizeof(float);
        } else {
            char *widened = (char *)work->scratch + panel_size(layer);
            if (is_new_product) widen_rows((int16_t *)widened, (const uint8_t *)work->inputs[0] + at.x, layer);
            pack_steps(work->scratch, (const uint8_t *)work->inputs[1] + corner, columns, layer);
            block.input = widened;
            block.input_stride = padded_depth(layer) * sizeof(int16_t);
        }
        block.ahead = block.weights;
        block.output = (char *)work->output + (at.output + column) * element_size(&product->output);
        product->gemm->multiply(&block);
    }
}

KERNEL_TABLE(matmul) = {
    KERNEL("matmul", "matmul", .run = matmul, .scratch_size = scratch_size),
    END_OF_TABLE,
};
