// Arithmetic and reductions in float64. Models use that type for a few small layers at most, so the code is plain.
#include "broadcast.h"

typedef void chunk_function(double *x, const double *y, size_t count);

static void widen(void *buffer, const void *from, size_t count, const armnb_format *format) {
    double *to = buffer;
    for (size_t i = 0; i < count; i++) {
        switch (format->type) {
            case ARMNB_FLOAT64: to[i] = ((const double *)from)[i]; break;
            case ARMNB_FLOAT32: to[i] = ((const float *)from)[i]; break;
            default: to[i] = (double)load_index(from, i, element_size(format)); break;
        }
    }
}

static void in_chunks(armnb_work *work, size_t begin, size_t end, chunk_function *function) {
    const armnb_elementwise *layer = work->params;
    double buffers[2][CHUNK];
    for (size_t first = begin; first < end; first += CHUNK) {
        const size_t count = min_size(CHUNK, end - first);
        for (size_t i = 0; i < 2 && work->inputs[i]; i++)
            spread(buffers[i], work, i, first, count, widen, sizeof(double));
        function(buffers[0], buffers[work->inputs[1] ? 1 : 0], count);
        if (layer->output.type == ARMNB_FLOAT64) {
            memcpy((double *)work->output + first, buffers[0], count * sizeof(double));
        } else {
            for (size_t i = 0; i < count; i++) ((float *)work->output)[first + i] = (float)buffers[0][i];
        }
    }
}

// Like numpy's maximum and minimum, these functions give NaN if either operand is NaN.
INLINE double larger(double x, double y) { return x > y || isnan(x) ? x : y; }
INLINE double smaller(double x, double y) { return x < y || isnan(x) ? x : y; }

// clang-format off
#define OPERATIONS(X)                                                               \
    X(add, x + y) X(sub, x - y) X(mul, x * y) X(div, x / y) X(power, pow(x, y))     \
    X(maximum, larger(x, y)) X(minimum, smaller(x, y))                              \
    X(copy, x) X(abs, fabs(x)) X(neg, -x) X(sqrt, sqrt(x)) X(exp, exp(x)) X(log, log(x))
// clang-format on

#define DEFINE(name, expression)                                           \
    static void name##_chunk(double *xs, const double *ys, size_t count) { \
        for (size_t i = 0; i < count; i++) {                               \
            const double x = xs[i], y = ys[i];                             \
            xs[i] = ((void)y, expression);                                 \
        }                                                                  \
    }                                                                      \
    static void name##_run(armnb_work *work, size_t begin, size_t end) { in_chunks(work, begin, end, name##_chunk); }
#define LIST(name, expression) KERNEL("double_" #name, #name, .run = name##_run),

OPERATIONS(DEFINE)

INLINE void reduce(armnb_work *work, size_t begin, size_t end, const bool is_sum) {
    const armnb_reduction layer = *(const armnb_reduction *)work->params;
    for (size_t item = begin; item < end; item++) {
        const double *x =
            (const double *)work->inputs[0] + item / layer.inner * layer.length * layer.inner + item % layer.inner;
        double total = x[0];
        for (size_t i = 1; i < layer.length; i++)
            total = is_sum ? total + x[i * layer.inner] : larger(total, x[i * layer.inner]);
        ((double *)work->output)[item] = total / (double)layer.divisor;
    }
}

static void sum(armnb_work *work, size_t begin, size_t end) { reduce(work, begin, end, true); }
static void largest(armnb_work *work, size_t begin, size_t end) { reduce(work, begin, end, false); }

KERNEL_TABLE(doubles) = {
    KERNEL("double_reduce_Sum", "reduce_sum", .run = sum, .columns = 1),
    KERNEL("double_reduce_Max", "reduce_max", .run = largest, .columns = 1),
    OPERATIONS(LIST) END_OF_TABLE,
};
