// This header has everything that Python sees of the native code. cffi reads this file with its # lines removed.
//
// Python has checked every size and offset here, so the C code trusts them. A field that can depend on the
// sizes of a call has 8 bytes, since a plan writes those fields as one array of words.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
    ARMNB_MAX_RANK = 8,
    ARMNB_MAX_INPUTS = 5,
    ARMNB_ELEMENTWISE_INPUTS = 3,
    ARMNB_MORE_OUTPUTS = 3,
    ARMNB_MAX_THREADS = 256
};
enum { ARMNB_WIDEST_VECTOR = 16 };  // floats, in any instruction set

typedef enum { ARMNB_OK, ARMNB_PAUSED, ARMNB_CANCELLED, ARMNB_BAD_DATA } armnb_status;

// ---- Kernels ----

typedef struct armnb_step armnb_step;

// What one thread needs to do a part of one step.
typedef struct {
    const void *params;
    const void *inputs[ARMNB_MAX_INPUTS];
    void *output, *more_outputs[ARMNB_MORE_OUTPUTS];
    void *scratch;           // this thread's own, 64-byte aligned
    const armnb_step *then;  // if set, the first of a list of elementwise steps that are applied to finished outputs
    void *const *bases;      // what the addresses in the `then` steps are counted from
    size_t ring_rows;        // if not 0, the first input holds only so many rows: row r is at r % ring_rows
    armnb_status status;
} armnb_work;

// A step is a number of independent items (rows, pixels, elements). A kernel does those in [begin, end).
typedef void (*armnb_function)(armnb_work *work, size_t begin, size_t end);

typedef struct armnb_gemm_block armnb_gemm_block;

typedef struct {
    const char *operation;  // what the kernel computes; several kernels may offer one operation
    const char *name;
    const char *isa;
    armnb_function run;
    size_t (*scratch_size)(const void *params);  // NULL if the kernel needs no scratch memory

    // These fields give the shape of the kernel's work, which decides how weights are packed.
    size_t lanes;                    // channels in one vector
    size_t rows, columns;            // pixels and channels of one tile
    size_t group;                    // consecutive terms of a sum that are packed together
    size_t input_size, weight_size;  // bytes of one packed input and of one packed weight
    int unsigned_input;
    void (*multiply)(const armnb_gemm_block *block);
} armnb_kernel;

// Returns the name of an instruction set that this CPU can run, or NULL past the last one. The slowest comes first. A
// set with an optional extension, such as AVX-512 with VNNI, is listed twice.
const char *armnb_isa_at(size_t index);

// Returns a kernel of any instruction set that this CPU can run, or NULL past the last one.
const armnb_kernel *armnb_kernel_at(size_t index);

// ---- The kernels' parameters ----

// Every kernel takes the first three types. A kernel that takes other types says so.
typedef enum {
    ARMNB_FLOAT32,
    ARMNB_INT8,
    ARMNB_UINT8,
    ARMNB_FLOAT16,
    ARMNB_BFLOAT16,
    ARMNB_INT16,
    ARMNB_UINT16,
    ARMNB_INT32,
    ARMNB_INT64,
    ARMNB_BOOL,
    ARMNB_FLOAT64
} armnb_type;

// How a tensor stores its values. A quantized value is counted in "steps" of the scale: the number of steps is the
// stored value minus the zero point. This has nothing to do with armnb_step, which is one call of a kernel.
typedef struct {
    armnb_type type;
    float scale;
    int32_t zero_point;
    float low, high;  // an output is clamped to these: real values, or steps if it is quantized
} armnb_format;

// A window's path along one axis.
typedef struct {
    size_t size, kernel, stride, dilation, before, after, count;
} armnb_sweep;

// Convolution2d and FullyConnected. Items: tiles of output pixels, or panels of channels if `split_columns`.
// A second input, if there is one, is added to the result.
typedef struct {
    const armnb_kernel *gemm;
    armnb_format input, output;
    armnb_sweep y, x;
    size_t batch;
    size_t in_channels, in_first,
        in_stride;  // the group's channel count and first channel, and a pixel's channel count
    size_t out_channels, out_first, out_stride;
    size_t block_rows;   // output pixels whose inputs are packed at a time
    size_t block_depth;  // if not 0, a float product is summed in slices of this many terms
    size_t split_columns;
    const void *weights;  // [panel][depth / group][columns][group]
    const void *bias;     // this field and the next three have a value for each column of each panel
    const float *slopes;  // if set, a negative float result is multiplied by its column's slope, as in PReLU
    const float *scales;  // if NULL, an integer product stores its sums as int32
    const int32_t *weight_zero_points;  // NULL if they are 0, or were subtracted when packing
} armnb_convolution;

// Describes a matrix whose rows are windows of an image. A span is a contiguous part of a window. `starts` has the
// offset of each window, and `spans` the offset of each span within a window. Both are in bytes.
typedef struct {
    const uint32_t *starts, *spans;
    size_t span_count;
} armnb_windows;

// A convolution that reads its windows in place. Items: output rows, of which `image.block_rows` make a band.
typedef struct {
    armnb_convolution image;
    armnb_windows windows;
    size_t span, width;  // terms in a span, filled up to whole groups; and pixels in a padded row
} armnb_direct;

// A 3x3 convolution at stride 1. Items: as many tiles as the product's kernel has rows, or panels of channels if
// `image.split_columns`.
typedef struct {
    armnb_convolution image;    // the layer itself, without weights; `block_rows` counts tiles
    armnb_convolution product;  // weights [panel][point][channel][column], with a bias of zeros and no clamp
    size_t tile;
    const float *filters;  // [output channel][3][3][input channel], for the tiles that are redone directly
    int has_finite_filters;
} armnb_winograd;

// Items: output rows.
typedef struct {
    armnb_format input, output;
    armnb_sweep y, x;
    size_t channels, multiplier;  // `channels` is the output's
    size_t block_vectors;         // vectors of channels that are staged at a time
    const float *weights;         // for each vector of channels: bias, taps, the bias's high part, scale
} armnb_depthwise;

// A float depthwise layer that reads its input in place. Items: output rows.
typedef struct {
    armnb_format output;
    armnb_sweep y, x;
    size_t channels;
    const float *weights;  // the bias, then each tap; each has its channels, repeated for one more vector
} armnb_wide_depthwise;

// A float depthwise convolution with the convolution before it, or the one after it, or both. Items: output rows.
typedef struct {
    const armnb_step *before, *depthwise, *after;  // each takes output rows as its items; the outer two may be NULL
    armnb_sweep y;                                 // the depthwise layer's
    size_t input_row_size, output_row_size;        // of the depthwise layer, in bytes
    size_t (*scratch_before)(const void *params), (*scratch_after)(const void *params);
} armnb_chain;

// Adds up the overlapping windows of a transposed convolution. Inputs: a window of products for each input pixel, and
// the bias or NULL. Items: output rows. The sweeps go over the output.
typedef struct {
    armnb_sweep y, x;
    size_t channels;
} armnb_overlap;

// Items: output pixels; for the kernel on bytes, output rows.
typedef struct {
    armnb_format input, output;
    armnb_sweep y, x;
    size_t channels;
    int count_padding;
} armnb_pooling;

// Any type. Items: output elements.
typedef struct {
    armnb_format inputs[ARMNB_ELEMENTWISE_INPUTS], output;
    float a, b;
    size_t rank, shape[ARMNB_MAX_RANK];
    size_t strides[ARMNB_ELEMENTWISE_INPUTS][ARMNB_MAX_RANK];  // in elements; 0 where an input is broadcast
    int dense[ARMNB_ELEMENTWISE_INPUTS];                       // whether an input has the output's shape
} armnb_elementwise;

// Softmax, LayerNormalization, ArgMinMax and TopK, along the last axis. Items: rows.
typedef struct {
    armnb_format input, output;
    size_t length;
    float beta, epsilon;
    int center;
    size_t index_size;
    size_t k;
    int wants_largest;
} armnb_rows;

// Reduces the middle axis of [outer, length, inner]. Items: blocks of `columns` results, or fewer.
typedef struct {
    size_t length, inner, divisor;
    size_t element_size;         // for the kernels of int32 and int64, whose items are single results
    armnb_format input, output;  // for the kernels of 8-bit tensors
} armnb_reduction;

// One axis of a batch of products: its size, and how far apart its matrices lie, in elements.
typedef struct {
    size_t size, x, y, output;
} armnb_batch_axis;

// BatchMatMul. Items: each panel of columns of each product.
typedef struct {
    armnb_convolution product;  // its kernel, columns and output; one panel's scales, and its bias of zeros
    armnb_format y;
    size_t rows, depth;
    size_t x_row_stride, y_depth_stride, y_column_stride;  // in elements
    size_t batch_rank;
    armnb_batch_axis batch[ARMNB_MAX_RANK];
} armnb_matmul;

// How a product with quantized weights rounds its float inputs to 8 bits: with one range for all, or for each row, or
// symmetrically in each block of a row, or with one range for each image of a convolution.
typedef enum { ARMNB_BY_TENSOR, ARMNB_BY_ROW, ARMNB_BY_BLOCK, ARMNB_BY_IMAGE } armnb_rounding;

// QuantizedFullyConnected: float rows times narrow weights, to float. Items, and a second input, are as for a
// convolution. scaled.h and dequantized.c each say how their weights are packed.
// For a QuantizedConvolution2d the first input has the rounded images, and a third their scales and zero points.
typedef struct {
    armnb_convolution product;  // its kernel, rows (`batch`), channels, blocking, clamp, weights, bias and scales
    armnb_rounding rounding;
    size_t depth;  // the terms of each sum
    size_t bits, block_size, blocks;
    int has_zero_points;  // whether the packed weights hold zero points; if not, `zero_point` is that of all
    int32_t zero_point;
    int has_half_scales;      // whether the scales among 4-bit weights are float16
    const void *column_sums;  // of each channel's weights, to take the inputs' zero point out of a sum
} armnb_scaled_product;

// Rounds each float image to unsigned bytes, in one item. A second output gets each image's scale and zero point.
typedef struct {
    size_t images, image_size;
} armnb_rounded_images;

// QuantizedGather. Items: the indices. Each stride is 0 if that table has one entry for all.
typedef struct {
    size_t rows, width, row_bytes, bits, block_size, index_size;
    int is_signed;
    const float *scales, *zero_points;
    size_t scale_strides[2], zero_point_strides[2];  // from row to row, and from block to block
} armnb_scaled_gather;

// The strides of a [batch, head, position, channel] tensor, in elements.
typedef struct {
    size_t batch, head, position, channel;
} armnb_heads;

// Attention. Inputs: queries, keys, values, and then a mask and each batch's start, or NULL. Items: for each head of
// each batch, its tiles of as many queries as the kernel has columns.
typedef struct {
    size_t heads, group, queries, keys, depth, value_depth;  // `group` heads share their keys and values
    armnb_heads query, key, value, mask, output;             // only the mask's channels may have a stride other than 1
    float scale, softcap;
    int is_causal, nan_to_zero;
    size_t window;  // how many keys a query sees at most, or 0 for all
} armnb_attention;

// RotaryEmbedding. Inputs: x, cosines and sines. Items: rows of channels.
typedef struct {
    size_t heads, positions, depth, width;  // the first `width` channels are turned
    armnb_heads input, tables;
    int is_interleaved, pairs_share_angles;
} armnb_rotary;

// CacheUpdate. Inputs: the past, the new positions, and each batch's start. Items: each head of each batch.
typedef struct {
    size_t heads, past, added, length, row_bytes;
} armnb_cache_update;

// An LSTM or GRU over a sequence. Inputs: the gates' sums from the input at every step, then the states. Outputs: every
// step's hidden state, then the last states. Items: the sequences of the batch.
typedef struct {
    armnb_convolution product;     // hidden state times recurrent weights; each gate is filled up to whole vectors
    armnb_scaled_product rounded;  // if this has a kernel, it computes that product on 8-bit integers
    armnb_format hidden, cell;
    size_t units, steps;
    size_t step_stride, batch_stride;  // in rows of the input and of the first output
    int reverse, resets_before;        // a GRU may apply its reset gate before the product, and not after
    float cell_clip;
} armnb_recurrent;

// A real factor, as `mantissa / 2^31 * 2^exponent`.
typedef struct {
    int32_t mantissa, exponent;
} armnb_multiplier;

// An LSTM in fixed point. It has the inputs, outputs and items of `sequence`; the sums from the input are whole
// numbers.
typedef struct {
    armnb_recurrent sequence;
    const armnb_multiplier *input_multipliers, *state_multipliers;  // one for each sum
    armnb_multiplier hidden_multiplier;
    const int16_t *sigmoid, *gate_tanh, *cell_tanh;  // an entry for each int16, from the lowest up
    int32_t cell_integer_bits, cell_low, cell_high;
    int cifg;
} armnb_fixed_point_lstm;

// The two input positions that one output position reads, and the second's share.
typedef struct {
    size_t first, second;
    float share;
} armnb_sample;

// Items: output rows.
typedef struct {
    armnb_format input, output;
    size_t height, width, out_height, out_width, channels, element_size;
    const armnb_sample *y, *x;
} armnb_resize;

// GridSample on float images. Inputs: the images, and a grid of (x, y). Items: output pixels.
typedef struct {
    size_t height, width, channels, places;  // `places` are those of one image
    int is_nearest, repeats_border, aligns_corners;
} armnb_grid_sample;

// DetectionPostProcess, in one item. Inputs: encodings, scores, anchors. Outputs: boxes, classes, scores, their count.
typedef struct {
    size_t anchors, encoding_width, score_width, classes;
    size_t max_detections, classes_per_detection, detections_per_class;
    float score_threshold, iou_threshold, scales[4];
    int is_by_class;
} armnb_detection;

// Copies between two strided views. Items: runs of `run` bytes, one for each index of `shape`; for the transposing
// kernel, square tiles of the last two axes.
typedef struct {
    size_t rank, shape[ARMNB_MAX_RANK], run;
    ptrdiff_t from_offset, from_strides[ARMNB_MAX_RANK];
    ptrdiff_t to_offset, to_strides[ARMNB_MAX_RANK];
    const uint8_t *table;  // if set, each byte is replaced by its entry in these 256
} armnb_copy;

// Gather and GatherNd. Items: runs of `run` output bytes, `count` for each index of the axes in front.
typedef struct {
    size_t depth, shape[ARMNB_MAX_RANK];  // the axes that are indexed
    size_t count, run, index_size;
    size_t sharing;  // how many consecutive indices of the axes in front use the same index values
} armnb_gather;

// GatherElements, and the updates of ScatterElements. Items: the indices for a gather, and one in all for a scatter.
typedef struct {
    size_t rank, index_shape[ARMNB_MAX_RANK], strides[ARMNB_MAX_RANK];  // the strides are the operand's, in elements
    size_t axis, axis_size, count, index_size, element_size;
    int adds;  // float32 updates are added, and not stored
} armnb_elements;

// The updates of ScatterNd, which are one item in all: `count` runs of `run` bytes, each at `depth` coordinates.
typedef struct {
    size_t depth, shape[ARMNB_MAX_RANK];
    size_t count, run, index_size;
    int adds;
} armnb_scatter;

// NonZero. Its one item writes coordinates to the output, if that is not NULL, and their number to a second output.
typedef struct {
    size_t rank, shape[ARMNB_MAX_RANK], count, element_size;
    int is_float;
} armnb_non_zero;

// CumSum of float32, int32 or int64 along the middle axis of [outer, length, inner]. Items: the outer indices.
typedef struct {
    size_t length, inner;
    armnb_type type;
    int exclusive, reverse;
} armnb_cumulative;

// Random, in float32. Items: the numbers.
typedef struct {
    uint64_t seed;
    size_t key_count, key_size;
    int is_normal;
} armnb_random;

// Writes start, start + step, and so on, as int64, int32 or bool, from element `first` on. Items: those numbers.
typedef struct {
    int64_t start, step;
    size_t first, element_size;
} armnb_count;

// ---- Execution ----

// A place in memory that is known before the memory is: `offset` bytes into one of a call's `bases`.
typedef struct {
    size_t base, offset;
} armnb_address;

// As the base of a fused step's operand, this stands for the output that the step is finishing.
enum { ARMNB_OWN_OUTPUT = 0x7FFFFFFF };

struct armnb_step {
    armnb_function run;
    const void *params;
    const armnb_step *then;
    armnb_address inputs[ARMNB_MAX_INPUTS], output, more_outputs[ARMNB_MORE_OUTPUTS];
    size_t items;
    size_t threads, grain;  // the most threads worth using, and how many items one takes at a time
    size_t cycles;          // an estimate
    size_t flushes;         // whether subnormal floats count as 0 while it runs
};

// What a step costs. It decides the step's threads and scratch memory.
typedef struct {
    size_t read_bytes;  // without constants
    size_t pieces_per_thread;
    size_t (*scratch_size)(const void *params);
} armnb_cost;

// What it costs, in cycles, to hand a step to a thread, and to move a byte from one core's cache to another's.
typedef struct {
    double per_thread, per_moved_byte;
    size_t private_cache;  // bytes; the rest of a larger tensor is equally far from every core
} armnb_handover;

// Sets each step's `threads` and `grain`, and returns the most threads that any step has.
size_t armnb_choose_threads(armnb_step *steps, const armnb_cost *costs, size_t count, size_t threads,
                            armnb_handover handover);

// Returns the bytes of scratch memory that one thread needs for all these steps.
size_t armnb_scratch_size(const armnb_step *steps, const armnb_cost *costs, size_t count);

// A block of memory to copy.
typedef struct {
    void *to;
    const void *from;
    size_t size;
} armnb_move;

// The state of one running inference. The steps themselves are read-only, and shared.
typedef struct {
    void **bases;  // the first is NULL, so that an offset from it is an absolute address
    char *scratch;
    size_t scratch_size, threads;  // `scratch` holds that many bytes for each thread
    const int *cores;              // if set, the core for each thread; the caller's is the first
    int64_t *times;                // the start and end of each step, in nanoseconds, if `thread_times` is set
    int64_t *thread_times;         // the same for each thread's part of a shared step, as [thread][step]
    size_t thread_stride;          // the distance between two threads' times
    const armnb_move *moves;       // these are copied once the last step has run
    size_t move_count;
    size_t position;  // the step at which the call paused or failed
} armnb_call;

// Runs steps [begin, end), unless `*cancelled` is set. A long run pauses now and then, to let Python see Ctrl-C.
armnb_status armnb_execute(const armnb_step *steps, size_t begin, size_t end, armnb_call *call, const int *cancelled);

void armnb_cancel(int *cancelled);

// Returns the monotonic clock's time, in nanoseconds.
int64_t armnb_now(void);

// The nanoseconds for which this process's threads, added up, were running or waiting for a core. Only macOS tells
// this; elsewhere it is 0.
int64_t armnb_runnable_time(void);
