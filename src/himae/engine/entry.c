/* The compiled kernel behind plain pointers. */
#include <stdint.h>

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

int himae_kernel(buffer *raw, buffer *tables, buffer *weights, buffer *results);

/* `count` windows of `samples` each give `words` of results each. Without tables, they are conditioned already. */
#ifdef _WIN32
__declspec(dllexport)
#endif
void himae_run(const double *raw, int count, int samples, const float *tables, const float *weights,
               void *results, int words) {
    dimension in[] = {{0, samples, 1, 0}, {0, count, samples, 0}}, out[] = {{0, words, 1, 0}, {0, count, words, 0}};
    dimension some = {0, tables != 0, 1, 0}, all = {0, 1, 1, 0}; /* the kernel knows their sizes */
    himae_kernel(&(buffer){.host = raw, .rank = 2, .shape = in}, &(buffer){.host = tables, .rank = 1, .shape = &some},
                 &(buffer){.host = weights, .rank = 1, .shape = &all}, &(buffer){.host = results, .rank = 2, .shape = out});
}
