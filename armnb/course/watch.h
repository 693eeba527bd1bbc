// Watches the NEON intrinsics of a student's kernel. watching.py wraps each chosen intrinsic in ARMNB_WATCH.
#pragma once
#include <stdint.h>
#include <string.h>

// The same layout as RECORD in watching.py, which also defines the record's address and capacity.
typedef struct {
    uint32_t spoils;  // whether to replace each result with a wrong one
    uint32_t calls;
    uint32_t results[ARMNB_CAPACITY];  // the first four bytes of each result, in the order of the calls
} armnb_record;

static inline void armnb_watch(void *result, size_t size) {
    armnb_record *record = (armnb_record *)ARMNB_RECORD;
    if (record->calls < ARMNB_CAPACITY) {
        memcpy(&record->results[record->calls++], result, size < sizeof(uint32_t) ? size : sizeof(uint32_t));
    }
    // These bytes are an ordinary number in every type, such as 12.08 in float32.
    if (record->spoils) memset(result, 0x41, size);
}

#define ARMNB_WATCH(call)                                \
    ({                                                   \
        __auto_type armnb_result = call;                 \
        armnb_watch(&armnb_result, sizeof armnb_result); \
        armnb_result;                                    \
    })
