// Which instruction sets this CPU has, and which kernels each of them brings.
#include <stdbool.h>

#include "armnb.h"

#if defined(ARMNB_NEON) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(ARMNB_NEON) && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

// Each file of kernels is compiled once for each instruction set, and ends in a table named armnb_<file>_<isa>.
// The WIDE files gain from wider vectors. For the others, AVX-512 keeps the kernels of AVX2.
// clang-format off
#define WIDE_FILES(X, isa) \
    X(gemm, isa) X(winograd, isa) X(depthwise, isa) X(rows, isa) X(elementwise, isa) X(recurrent, isa) \
    X(attention, isa) X(wide_depthwise, isa) X(movement, isa) X(peak, isa)
#define FILES(X, isa) WIDE_FILES(X, isa)                                                    \
    X(convolution, isa) X(matmul, isa) X(pooling, isa) X(reduction, isa) X(integers, isa)   \
    X(direct, isa) X(resize, isa) X(fixed_point_lstm, isa)                \
    X(dequantized, isa) X(rotary, isa) X(indexing, isa) X(sequences, isa)                \
    X(byte_reduction, isa) X(byte_pooling, isa) X(overlap, isa) X(top_k, isa)              \
    X(detection, isa) X(grid_sample, isa) X(doubles, isa) X(dots, isa) X(chain, isa) \
    X(byte_winograd, isa)
// clang-format on
#define DECLARE(file, isa) extern const armnb_kernel armnb_##file##_##isa[];
#define LIST(file, isa) armnb_##file##_##isa,

typedef struct {
    const char *name;
    bool (*is_available)(void);
    const armnb_kernel *const *tables;
} instruction_set;

static bool always(void) { return true; }

FILES(DECLARE, generic)

#ifdef ARMNB_AVX2
FILES(DECLARE, avx2)

static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}  // both imply F16C
#endif

#ifdef ARMNB_AVX512
WIDE_FILES(DECLARE, avx512)
DECLARE(gemm, avx512_vnni)

#ifdef ARMNB_SIMDE
#define SUPPORTS(feature) has_avx2()
#else
#define SUPPORTS(feature) __builtin_cpu_supports(feature)
#endif

static bool has_avx512(void) {
    return has_avx2() && SUPPORTS("avx512f") && SUPPORTS("avx512bw") && SUPPORTS("avx512dq") && SUPPORTS("avx512vl");
}

static bool has_vnni(void) { return has_avx512() && SUPPORTS("avx512vnni"); }
#endif

#ifdef ARMNB_NEON
FILES(DECLARE, neon)
DECLARE(gemm, neon_dotprod)
DECLARE(gemm, neon_i8mm)

#if defined(__linux__)
static bool has_dotprod(void) { return getauxval(AT_HWCAP) & HWCAP_ASIMDDP; }
static bool has_i8mm(void) {
    return has_dotprod() && (getauxval(AT_HWCAP2) & (1 << 13));
}  // older headers lack the name of this bit
#elif defined(__APPLE__)
static bool has_feature(const char *name) {
    int present = 0;
    size_t size = sizeof present;
    return sysctlbyname(name, &present, &size, NULL, 0) == 0 && present;
}

static bool has_dotprod(void) { return has_feature("hw.optional.arm.FEAT_DotProd"); }
static bool has_i8mm(void) { return has_feature("hw.optional.arm.FEAT_I8MM"); }
#else
static bool has_dotprod(void) { return false; }
static bool has_i8mm(void) { return false; }
#endif
#endif

#define TABLES(...) \
    (const armnb_kernel *const[]) { __VA_ARGS__ NULL }

static const instruction_set INSTRUCTION_SETS[] = {
    {"generic", always, TABLES(FILES(LIST, generic))},
#ifdef ARMNB_AVX2
    {"avx2", has_avx2, TABLES(FILES(LIST, avx2))},
#endif
#ifdef ARMNB_AVX512
    {"avx512", has_avx512, TABLES(WIDE_FILES(LIST, avx512))},
    {"avx512", has_vnni, TABLES(LIST(gemm, avx512_vnni))},
#endif
#ifdef ARMNB_NEON
    {"neon", always, TABLES(FILES(LIST, neon))},
    {"neon-dotprod", has_dotprod, TABLES(LIST(gemm, neon_dotprod))},
    {"neon-i8mm", has_i8mm, TABLES(LIST(gemm, neon_i8mm))},
#endif
};

static const instruction_set *available(size_t index) {
    for (size_t i = 0; i < sizeof INSTRUCTION_SETS / sizeof *INSTRUCTION_SETS; i++) {
        if (INSTRUCTION_SETS[i].is_available() && index-- == 0) return &INSTRUCTION_SETS[i];
    }
    return NULL;
}

const char *armnb_isa_at(size_t index) { return available(index) ? available(index)->name : NULL; }

const armnb_kernel *armnb_kernel_at(size_t index) {
    for (size_t i = 0; available(i); i++) {
        for (const armnb_kernel *const *table = available(i)->tables; *table; table++) {
            for (const armnb_kernel *kernel = *table; kernel->operation; kernel++) {
                if (index-- == 0) return kernel;
            }
        }
    }
    return NULL;
}
