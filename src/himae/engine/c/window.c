/* The compiled pipelines behind plain pointers, and the memory that they work in. */
#include "internal.h"

_Static_assert(sizeof(himae_outputs) - offsetof(himae_outputs, scores) == 4 * RESULT_WORDS, "layout.py differs");

#define DECLARE(condition, network, needs) \
    conditioning_pipeline condition;       \
    network_pipeline network;
KERNELS(DECLARE)

#define LIST(condition, network, needs) {condition, network, needs},
const kernel himae_kernels[] = {KERNELS(LIST)};

/* The arrays that are in use within the caller's scratch memory, in the order of their addresses. A pipeline
 * asks for the same ones whatever the signal, so the tests would meet any that did not fit. */
enum { MOST_ARRAYS = 16, CACHE_LINE = 64 };

typedef struct {
    char *start, *end;
} span;

typedef struct {
    span whole, used[MOST_ARRAYS];
    int count;
} arena;

/* Takes the first hole that is large enough. */
void *halide_malloc(arena *memory, size_t size) {
    size = (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    char *start = memory->whole.start;
    int place = 0;
    while (place < memory->count && start + size > memory->used[place].start) start = memory->used[place++].end;
    if (memory->count == MOST_ARRAYS || start + size > memory->whole.end) __builtin_trap();
    for (int i = memory->count++; i > place; i--) memory->used[i] = memory->used[i - 1];
    memory->used[place] = (span){start, start + size};
    return start;
}

void halide_free(arena *memory, void *start) {
    int kept = 0;
    for (int i = 0; i < memory->count; i++)
        if (memory->used[i].start != start) memory->used[kept++] = memory->used[i];
    memory->count = kept;
}

#define FLAT(pointer, length) (&(buffer){.host = (pointer), .rank = 1, .shape = &(dimension){0, (length), 1, 0}})
#define CONSTANTS(pointer) FLAT(pointer, 1) /* the pipelines know their sizes */

void himae_run_kernel(const kernel *chosen, const double *raw, int samples, const float *tables, const float *weights,
                      void *scratch, size_t scratch_size, himae_outputs *outputs) {
    arena memory;
    memory.whole = (span){scratch, (char *)scratch + scratch_size};
    memory.count = 0;
    if (tables)
        chosen->condition(&memory, FLAT(raw, samples), CONSTANTS(tables), CONSTANTS(weights),
                          FLAT(outputs->wave, LENGTH));
    else
        for (int i = 0; i < LENGTH; i++) outputs->wave[i] = (float)raw[i];
    chosen->network(&memory, FLAT(outputs->wave, LENGTH), CONSTANTS(weights), CONSTANTS(weights),
                    (int32_t)weights[OUTPUT_COUNT], weights[HAS_PULSE] != 0, FLAT(outputs->scores, RESULT_WORDS));
}
