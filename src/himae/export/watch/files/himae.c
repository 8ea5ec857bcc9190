/* The public functions, around the compiled kernel. */
#include "himae.h"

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

int himae_kernel(buffer *counts, int32_t sign, buffer *weights, buffer *output);

enum { INT32 = 0 | 32 << 8 | 1 << 16, FLOAT32 = 2 | 32 << 8 | 1 << 16 };
enum { FLOATS = HIMAE_MODEL_BYTES / sizeof(float), RESULTS = sizeof(himae_result) / sizeof(int32_t) };

int himae_is_model(const void *model, size_t size) {
    return model && size == HIMAE_MODEL_BYTES && (uintptr_t)model % HIMAE_MODEL_ALIGNMENT == 0 &&
           ((const uint32_t *)model)[FLOATS - 1] == MAGIC;
}

int himae_screen(const void *model, const int32_t *counts, int rate, int systole, himae_result *result) {
    if (!result) return HIMAE_BAD_ARGUMENT;
    if (!himae_is_model(model, HIMAE_MODEL_BYTES) || !counts || (rate != 25 && rate != 50 && rate != 100) ||
        (systole != HIMAE_SYSTOLE_DOWN && systole != HIMAE_SYSTOLE_UP))
        return result->status = HIMAE_BAD_ARGUMENT;

    int samples = HIMAE_WINDOW_SECONDS * rate;
    dimension in[] = {{0, samples, 1, 0}, {0, 1, samples, 0}}, all[] = {{0, FLOATS, 1, 0}};
    dimension out[] = {{0, RESULTS, 1, 0}, {0, 1, RESULTS, 0}};
    buffer input = {.host = counts, .type = INT32, .rank = 2, .shape = in};
    buffer weights = {.host = model, .type = FLOAT32, .rank = 1, .shape = all};
    buffer output = {.host = result, .type = INT32, .rank = 2, .shape = out};
    himae_kernel(&input, systole, &weights, &output);
    return result->status;
}
