/* What the engine's C files share. build.py writes generated.h, with the constants that Python defines. */
#include <stddef.h>

#include "engine.h"
#include "generated.h"

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#pragma GCC visibility push(hidden) /* the rest stays apart from any other Halide program in the process */
#endif

/* Halide's halide_dimension_t and halide_buffer_t. */
typedef struct {
    int32_t min, extent, stride, flags;
} dimension;

typedef struct {
    uint64_t device;
    const void *device_interface, *host;
    uint64_t flags;
    uint32_t type;
    int32_t rank;
    const dimension *shape;
    void *padding;
} buffer;

/* The two pipelines of kernel/. */
typedef int conditioning_pipeline(void *arena, buffer *raw, buffer *tables, buffer *floats, buffer *wave);
typedef int network_pipeline(void *arena, buffer *wave, buffer *floats, buffer *matrices, int32_t outputs,
                             _Bool has_pulse, buffer *results);

typedef struct {
    conditioning_pipeline *condition;
    network_pipeline *network;
    int needs; /* the HAS_ bit of its instruction set */
} kernel;

/* The kernels that this library was built with, fastest first. */
extern const kernel himae_kernels[];

/* The HAS_ bit of each instruction set that this processor runs. */
EXPORTED int himae_instruction_sets(void);

/* Whether a sample is missing: NaN, or a logger's marker for "no value". */
int himae_has_gap(const double *raw, int samples);

/* The status of a 10 s window by the hard rules alone. */
EXPORTED int himae_hard_rules(const double *raw, int samples);

/* Writes the outputs from `scores` on. Without tables, the window is conditioned already. */
void himae_run_kernel(const kernel *chosen, const double *raw, int samples, const float *tables, const float *weights,
                      void *scratch, size_t scratch_size, himae_outputs *outputs);
