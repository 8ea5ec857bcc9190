/* Many windows in one call from Python. */
#include "internal.h"

/* Gives `words` results for each of `count` windows, from word `first` of RESULTS in layout.py. Those of a window with
 * a missing sample are NaN. `scratch` has SCRATCH_BYTES, and begins on a multiple of 64. */
EXPORTED void himae_run_many(int kernel_index, const float *weights, const float *tables, char *scratch,
                             const double *raw, int count, int samples, float *results, int first, int words) {
    size_t for_arrays = SCRATCH_BYTES - sizeof(himae_outputs);
    himae_outputs *outputs = (himae_outputs *)(scratch + for_arrays);
    const char *wanted = (const char *)outputs + offsetof(himae_outputs, scores) + sizeof(float) * first;
    for (int window = 0; window < count; window++, raw += samples, results += words) {
        if (himae_has_gap(raw, samples)) {
            for (int i = 0; i < words; i++) results[i] = __builtin_nanf("");
            continue;
        }
        himae_run_kernel(&himae_kernels[kernel_index], raw, samples, tables, weights, scratch, for_arrays, outputs);
        __builtin_memcpy(results, wanted, sizeof(float) * words);
    }
}
