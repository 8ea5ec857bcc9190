/* The public functions, around the compiled kernel. The macros that himae.h lacks come from blob.py. */
#include "himae.h"

void himae_run(const double *raw, int count, int samples, const float *tables, const float *weights,
               void *results, int words);

typedef union {
    int32_t integer;
    float real;
} word;

/* 1, or 2 where the model that lends this one its gate follows it. */
static size_t models_in(const void *model) { return ((const uint32_t *)model)[TRAILER + 1]; }

static int is_marked(const void *model) {
    return model && (uintptr_t)model % HIMAE_MODEL_ALIGNMENT == 0 && ((const uint32_t *)model)[TRAILER] == MAGIC;
}

int himae_is_model(const void *model, size_t size) {
    return size >= sizeof(word) * WORDS && is_marked(model) && size == sizeof(word) * WORDS * models_in(model);
}

int himae_screen(const void *model, const int32_t *counts, int rate, int systole, himae_result *result) {
    int tables = rate == 25 ? TABLES_25 : rate == 50 ? TABLES_50 : rate == 100 ? TABLES_100 : 0;
    if (!result) return HIMAE_BAD_ARGUMENT;
    if (!is_marked(model) || !counts || !tables || (systole != HIMAE_SYSTOLE_DOWN && systole != HIMAE_SYSTOLE_UP))
        return result->status = HIMAE_BAD_ARGUMENT;

    double raw[HIMAE_WINDOW_SECONDS * 100];
    int samples = HIMAE_WINDOW_SECONDS * rate;
    for (int i = 0; i < samples; i++) raw[i] = (double)systole * counts[i];

    word words[RESULT_EMBEDDING];
    const float *weights = (const float *)model + WORDS * models_in(model);
    do { /* the gate's model first */
        weights -= WORDS;
        himae_run(raw, 1, samples, weights + tables, weights, words, RESULT_EMBEDDING);
        result->status = words[RESULT_STATUS].integer;
    } while (result->status == HIMAE_OK && weights != model);

    for (int i = 0, ok = result->status == HIMAE_OK; i < HIMAE_MOST_OUTPUTS; i++) {
        result->scores[i] = ok ? words[RESULT_SCORES + i].real : __builtin_nanf("");
        result->flags[i] = ok && words[RESULT_FLAGS + i].integer;
    }
    return result->status;
}
