// Stands in for the compiler's own header on a CPU without NEON. SIMDe translates each intrinsic for this CPU.
#pragma once
#if __has_include(<simde/arm/neon.h>)
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/arm/neon.h>
#else
#include <armnb_needs_simde>
#endif
