/* One window on a watch: it works on the stack, and also gives the status and the flags. */
#include "internal.h"

void himae_run(const double *raw, int samples, const float *tables, const float *weights, himae_outputs *outputs) {
    outputs->status = himae_hard_rules(raw, samples);
    if (outputs->status != STATUS_OK) return;

    const kernel *fastest = himae_kernels;
    for (int sets = himae_instruction_sets(); !(fastest->needs & sets);) fastest++;
    _Alignas(64) char scratch[SCRATCH_BYTES];
    himae_run_kernel(fastest, raw, samples, tables, weights, scratch, sizeof scratch, outputs);

    for (int i = 0; i < OUTPUTS; i++) {
        outputs->flags[i] = i < weights[OUTPUT_COUNT] && outputs->scores[i] >= weights[FIELD_THRESHOLD + i];
        if (weights[FIELD_GATE + i] != 0 && !outputs->flags[i]) outputs->status = STATUS_NOISY;
    }
}
