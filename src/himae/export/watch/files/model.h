/* What the library's own files share. MAGIC and STATE_VERSION come from libraries.py. */
#include "engine.h"
#include "himae.h"

/* Where a network's parts begin in himae.bin, in words. */
typedef struct {
    uint32_t weights, tables[3];
} network;

/* The start of himae.bin, as blob.py writes it. */
typedef struct {
    uint32_t magic, words, fingerprint;
    network own, borrowed_gate; /* the second is zeros if there is none */
    int32_t rejects_noisy, has_pulse;
    int32_t af_output; /* -1 without that head */
    float af_threshold;
} model_header;

enum { MOST_RATE = 100, MOST_SAMPLES = MOST_RATE * HIMAE_WINDOW_SECONDS };

/* Whether the model is one for this library, and the rate and systole are among those that it takes. */
int himae_can_screen(const void *model, int rate, int systole);

/* Run the gate and the model on a window with systole up. A noisy window is HIMAE_NOISY even in an ungated export. */
void himae_judge(const void *model, const double *raw, int rate, himae_outputs *outputs);

/* Write what the caller may see of a window's outputs. */
void himae_fill_result(const void *model, const himae_outputs *outputs, himae_result *result);
