/* Runs an export's replay.c on a painted stack, then writes to stderr how many bytes of it were used.
 * QEMU's own limit cannot show this: it never gives a program less than 128 KB. */
#include <pthread.h>

#define main replay
#include "replay.c"
#undef main

enum { PAINT = 0xA5 };
static _Alignas(4096) unsigned char stack[1 << 20];

static void *run(void *arguments) { return (void *)(intptr_t)replay(4, arguments); }

int main(int argc, char **argv) {
    memset(stack, PAINT, sizeof stack);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    pthread_t thread;
    void *failed;
    if (argc != 4 || pthread_create(&thread, &attributes, run, argv) || pthread_join(thread, &failed) || failed) return 1;

    size_t untouched = 0;
    while (stack[untouched] == PAINT) untouched++;
    fprintf(stderr, "%zu\n", sizeof stack - untouched);
    return 0;
}
