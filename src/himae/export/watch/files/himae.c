/* One window at a time: the public functions around the engine. */
#include "model.h"

static int is_marked(const model_header *header) {
    return header && (uintptr_t)header % HIMAE_MODEL_ALIGNMENT == 0 && header->magic == MAGIC;
}

int himae_is_model(const void *model, size_t size) {
    const model_header *header = model;
    return size >= sizeof *header && is_marked(header) && size == sizeof(float) * header->words;
}

int himae_can_screen(const void *model, int rate, int systole) {
    int has_tables = rate == 25 || rate == 50 || rate == 100;
    return is_marked(model) && has_tables && (systole == HIMAE_SYSTOLE_DOWN || systole == HIMAE_SYSTOLE_UP);
}

static void run(const float *words, const network *parts, const double *raw, int rate, himae_outputs *outputs) {
    const float *tables = words + parts->tables[rate / 50]; /* 0, 1 or 2 */
    himae_run(raw, rate * HIMAE_WINDOW_SECONDS, tables, words + parts->weights, outputs);
}

void himae_judge(const void *model, const double *raw, int rate, himae_outputs *outputs) {
    const model_header *header = model;
    int noisy = 0;
    if (header->borrowed_gate.weights) {
        run(model, &header->borrowed_gate, raw, rate, outputs);
        noisy = outputs->status == HIMAE_NOISY;
        int gives_heart_rate = noisy && header->has_pulse;
        if (outputs->status != HIMAE_OK && !gives_heart_rate) return;
    }
    run(model, &header->own, raw, rate, outputs);
    if (noisy) outputs->status = HIMAE_NOISY;
}

void himae_fill_result(const void *model, const himae_outputs *outputs, himae_result *result) {
    const model_header *header = model;
    result->status = outputs->status;
    if (result->status == HIMAE_NOISY && !header->rejects_noisy) result->status = HIMAE_OK;
    int scored = result->status == HIMAE_OK;
    for (int i = 0; i < HIMAE_MOST_OUTPUTS; i++) {
        result->scores[i] = scored ? outputs->scores[i] : __builtin_nanf("");
        result->flags[i] = scored && outputs->flags[i];
    }
}

int himae_screen(const void *model, const int32_t *counts, int rate, int systole, himae_result *result) {
    if (!result) return HIMAE_BAD_ARGUMENT;
    if (!counts || !himae_can_screen(model, rate, systole)) return result->status = HIMAE_BAD_ARGUMENT;

    double raw[MOST_SAMPLES];
    for (int i = 0; i < rate * HIMAE_WINDOW_SECONDS; i++) raw[i] = (double)systole * counts[i];
    himae_outputs outputs;
    himae_judge(model, raw, rate, &outputs);
    himae_fill_result(model, &outputs, result);
    return result->status;
}
