// Which instruction sets this CPU has, and which kernels each of them brings.
#include <stdbool.h>

#include "armnb.h"

#if defined(ARMNB_NEON) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(ARMNB_NEON) && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

// Each file of kernels is compiled once for each instruction set, and ends in a table named armnb_<file>_<isa>.
#define FILES(X, isa)   \
    X(gemm, isa)        \
    X(convolution, isa) \
    X(depthwise, isa) X(pooling, isa) X(elementwise, isa) X(rows, isa) X(resize, isa) X(movement, isa)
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

static bool has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
#endif

#ifdef ARMNB_NEON
FILES(DECLARE, neon)
DECLARE(gemm, neon_dotprod)

static bool has_dotprod(void) {
#if defined(__linux__)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#elif defined(__APPLE__)
    int present = 0;
    size_t size = sizeof present;
    return sysctlbyname("hw.optional.arm.FEAT_DotProd", &present, &size, NULL, 0) == 0 && present;
#else
    return false;
#endif
}
#endif

#define TABLES(...) \
    (const armnb_kernel *const[]) { __VA_ARGS__ NULL }

static const instruction_set INSTRUCTION_SETS[] = {
    {"generic", always, TABLES(FILES(LIST, generic))},
#ifdef ARMNB_AVX2
    {"avx2", has_avx2, TABLES(FILES(LIST, avx2))},
#endif
#ifdef ARMNB_NEON
    {"neon", always, TABLES(FILES(LIST, neon))},
    {"neon-dotprod", has_dotprod, TABLES(LIST(gemm, neon_dotprod))},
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
