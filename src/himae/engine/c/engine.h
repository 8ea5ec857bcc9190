/* The engine's one call on a watch: a window of raw samples to all that the model says of it. */
#ifndef HIMAE_ENGINE_H
#define HIMAE_ENGINE_H

#include <stdint.h>

/* Without a pulse head, the heart-rate logits, the frames and the end of the features are zeros. */
typedef struct {
    int32_t status;              /* himae.signal.windows.Status. Only OK and NOISY set the rest. */
    int32_t flags[16];           /* 1 where a score reaches its threshold */
    float scores[16];            /* from here on, as RESULTS in layout.py */
    float heart_rate_logits[64];
    float frames[256][4];        /* the first 250 lie within the window */
    float wave[1000];            /* the conditioned window */
    float features[1616];        /* each stage's mean, standard deviation and maximum, then the context */
} himae_outputs;

/* `raw` is 10 s of at most 1,000 samples, systole up. `tables` are those of cosines.py for so many samples, and
 * `weights` those of pack_for_watch in weights.py; both begin on a multiple of 64 bytes. */
void himae_run(const double *raw, int samples, const float *tables, const float *weights, himae_outputs *outputs);

#endif
