/* What compilers call on their own. With these, the library depends on nothing, not even libc. */
#include <stddef.h>

#pragma GCC visibility push(hidden)

void *memcpy(void *restrict to, const void *restrict from, size_t size) {
    for (size_t i = 0; i < size; i++) ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memset(void *to, int value, size_t size) {
    for (size_t i = 0; i < size; i++) ((char *)to)[i] = (char)value;
    return to;
}

#ifdef __arm__
#define FOR_ALIGNMENT(bytes) \
    void __aeabi_memcpy##bytes(void *to, const void *from, size_t size) { memcpy(to, from, size); } \
    void __aeabi_memclr##bytes(void *to, size_t size) { memset(to, 0, size); }
FOR_ALIGNMENT()
FOR_ALIGNMENT(4)
FOR_ALIGNMENT(8)
#endif
