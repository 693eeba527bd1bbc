// AArch64 NEON: 32 registers of 4 floats. ../generic/isa.h says what each function does.
#pragma once
#include <arm_neon.h>

#include "../../ops/common.h"

enum { LANES = 4 };

typedef float32x4_t vf32;
typedef int32x4_t vi32;
typedef uint16x4_t vu16;
typedef uint8x16_t vu8;

INLINE vf32 vf32_splat(float x) { return vdupq_n_f32(x); }
INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 sum) { return vfmaq_f32(sum, a, b); }
INLINE vf32 vf32_sqrt(vf32 x) { return vsqrtq_f32(x); }
INLINE vf32 vf32_select(vi32 mask, vf32 yes, vf32 no) { return vbslq_f32(vreinterpretq_u32_s32(mask), yes, no); }
INLINE vf32 vf32_at_least(vf32 x, vf32 bound) { return vmaxq_f32(x, bound); }
INLINE vf32 vf32_at_most(vf32 x, vf32 bound) { return vminq_f32(x, bound); }

INLINE vf32 vf32_load_part(const float *from, size_t count) {
    vf32 x = vdupq_n_f32(0);
    UNROLL for (size_t i = 0; i < LANES; i++) {
        if (i < count) x[i] = from[i];
    }
    return x;
}

INLINE vi32 vi32_max(vi32 a, vi32 b) { return vmaxq_s32(a, b); }
INLINE int32_t vi32_largest(vi32 x) { return vmaxvq_s32(x); }

INLINE uint8x8_t load_four_bytes(const void *from) {
    uint32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return vreinterpret_u8_u32(vdup_n_u32(bytes));
}

// Returns the high or the low four bits of each of 16 bytes.
INLINE int8x16_t half_of_each_byte(const uint8_t *from, const bool high) {
    return vreinterpretq_s8_u8(high ? vshrq_n_u8(vld1q_u8(from), 4) : vandq_u8(vld1q_u8(from), vdupq_n_u8(15)));
}

INLINE vi32 vi32_load_u8(const uint8_t *from) {
    return vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(load_four_bytes(from)))));
}

INLINE vi32 vi32_load_i8(const int8_t *from) {
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u8(load_four_bytes(from)))));
}

INLINE vf32 vf32_from_f16(vu16 halves) { return vcvt_f32_f16(vreinterpret_f16_u16(halves)); }
INLINE vu16 f16_from_vf32(vf32 x) { return vreinterpret_u16_f16(vcvt_f16_f32(x)); }

INLINE vu8 vu8_from_steps(const vf32 steps[4], const armnb_format *format) {
    // Every conversion saturates. Counted from the lower bound, steps are unsigned bytes, so narrowing applies it.
    const int16x8_t low = vdupq_n_s16((int16_t)format->low);
    const int16x8_t first = vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(steps[0])), vcvtnq_s32_f32(steps[1]));
    const int16x8_t second = vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(steps[2])), vcvtnq_s32_f32(steps[3]));
    const vu8 above_low = vqmovun_high_s16(vqmovun_s16(vqsubq_s16(first, low)), vqsubq_s16(second, low));
    const vu8 clamped = vminq_u8(above_low, vdupq_n_u8((uint8_t)(format->high - format->low)));
    return vaddq_u8(clamped, vdupq_n_u8((uint8_t)((int32_t)format->low + format->zero_point)));
}

INLINE vu8 vu8_look_up(const uint8_t table[256], vu8 x) {
    // TBX looks into 64 entries, and leaves a lane alone if its index is beyond them.
    vu8 found = x;
    UNROLL for (int part = 0; part < 4; part++) {
        found = vqtbx4q_u8(found, vld1q_u8_x4(table + 64 * part), vsubq_u8(x, vdupq_n_u8((uint8_t)(64 * part))));
    }
    return found;
}

INLINE void widen_16(int16_t *to, const uint8_t *from, uint8_t flip, int16_t zero) {
    const vu8 bytes = veorq_u8(vld1q_u8(from), vdupq_n_u8(flip)), zeros = vdupq_n_u8((uint8_t)zero);
    vst1q_s16(to, vreinterpretq_s16_u16(vsubl_u8(vget_low_u8(bytes), vget_low_u8(zeros))));
    vst1q_s16(to + 8, vreinterpretq_s16_u16(vsubl_high_u8(bytes, zeros)));
}
