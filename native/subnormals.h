// Lets a thread take subnormal floats as 0.
//
// Those are the numbers below 1.2e-38. Many CPUs multiply them dozens of times slower than others, and training leaves
// them in channels that a model has stopped using. The setting belongs to the thread, so whoever changes it must
// restore it.
#pragma once
#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
enum { FLUSHING_BITS = 0x8040 };  // of MXCSR: one for results, and one for operands

static inline uint64_t get_float_mode(void) { return __builtin_ia32_stmxcsr(); }
static inline void set_float_mode(uint64_t mode) { __builtin_ia32_ldmxcsr((unsigned)mode); }
#elif defined(__aarch64__)
enum { FLUSHING_BITS = 1 << 24 };  // of FPCR

static inline uint64_t get_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
enum { FLUSHING_BITS = 0 };

static inline uint64_t get_float_mode(void) { return 0; }
static inline void set_float_mode(uint64_t mode) { (void)mode; }
#endif

// Writing the register stalls the CPU, so `is_flushing` remembers what it holds.
static inline void flush_subnormals(bool *is_flushing, bool wanted, uint64_t usual_mode) {
    if (*is_flushing != wanted) set_float_mode(wanted ? usual_mode | FLUSHING_BITS : usual_mode);
    *is_flushing = wanted;
}
