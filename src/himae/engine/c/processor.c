/* Which instruction sets this processor and its operating system run. */
#include "internal.h"

#if defined(__x86_64__)
#include <cpuid.h>

typedef struct {
    unsigned eax, ebx, ecx, edx;
} registers;

static registers cpuid(unsigned leaf, unsigned subleaf) {
    registers found = {0};
    __get_cpuid_count(leaf, subleaf, &found.eax, &found.ebx, &found.ecx, &found.edx);
    return found;
}

static int has_all(unsigned found, unsigned wanted) { return (found & wanted) == wanted; }

int himae_instruction_sets(void) {
    enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xE6 };
    int sets = HAS_BASELINE;
    if (!has_all(cpuid(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_MOVBE)) return sets;

    unsigned saved; /* the registers that the system keeps when it switches threads */
    __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    registers extended = cpuid(7, 0);
    if (!has_all(saved, SAVES_YMM) || !has_all(extended.ebx, bit_AVX2 | bit_BMI | bit_BMI2)) return sets;
    sets |= HAS_AVX2;
    if (extended.eax >= 1 && has_all(cpuid(7, 1).eax, bit_AVXVNNI)) sets |= HAS_AVXVNNI;

    unsigned avx512 = bit_AVX512F | bit_AVX512CD | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
    if (!has_all(saved, SAVES_ZMM) || !has_all(extended.ebx, avx512)) return sets;
    sets |= HAS_AVX512;
    if (has_all(extended.ecx, bit_AVX512VNNI)) sets |= HAS_AVX512VNNI;
    return sets;
}

#elif defined(__APPLE__)

int himae_instruction_sets(void) { return HAS_NEON | HAS_NEONDOT; } /* as every Mac with an ARM processor does */

#elif defined(__aarch64__)

__attribute__((visibility("default"))) unsigned long getauxval(unsigned long type);

int himae_instruction_sets(void) {
    enum { AT_HWCAP = 16, HWCAP_ASIMDDP = 1 << 20 };
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? HAS_NEON | HAS_NEONDOT : HAS_NEON;
}

#else
/* Linux before 6.2 does not tell a 32-bit process of the dot product. So the library tries one as it is loaded, and
 * catches the signal if that fails. It calls the kernel directly, since C libraries differ in these structures. */

enum { RT_SIGACTION = 174, RT_SIGPROCMASK = 175, SIGILL = 4, SA_SIGINFO = 4, SIG_UNBLOCK = 1, SIG_SETMASK = 2 };
enum { SAVED_PC = 23 }; /* its word in ucontext_t */

typedef struct {
    void (*handler)(int, void *, uint32_t *);
    uint32_t flags, restorer, mask[2];
} signal_action;

static volatile int has_dot_product;

static long signal_call(long number, long which, const void *wanted, void *before) {
    register long r0 __asm__("r0") = which, r3 __asm__("r3") = sizeof(uint64_t), r7 __asm__("r7") = number;
    register const void *r1 __asm__("r1") = wanted, *r2 __asm__("r2") = before;
    __asm__ volatile("svc 0" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r7) : "memory");
    return r0;
}

static void skip_instruction(int signal, void *details, uint32_t *context) {
    has_dot_product = 0;
    context[SAVED_PC] += 4;
}

__attribute__((constructor)) static void try_dot_product(void) {
    signal_action ours = {skip_instruction, SA_SIGINFO}, theirs;
    uint64_t illegal_instruction = 1 << (SIGILL - 1), blocked;
    if (signal_call(RT_SIGACTION, SIGILL, &ours, &theirs) != 0) return;
    if (signal_call(RT_SIGPROCMASK, SIG_UNBLOCK, &illegal_instruction, &blocked) == 0) {
        has_dot_product = 1;
        __asm__ volatile(".inst 0xFC200D00" ::: "d0", "memory"); /* vsdot.s8 d0, d0, d0 */
        signal_call(RT_SIGPROCMASK, SIG_SETMASK, &blocked, 0);
    }
    signal_call(RT_SIGACTION, SIGILL, &theirs, 0);
}

int himae_instruction_sets(void) { return has_dot_product ? HAS_NEON | HAS_NEONDOT : HAS_NEON; }

#endif
