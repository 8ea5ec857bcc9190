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

#else

__attribute__((visibility("default"))) unsigned long getauxval(unsigned long type);

int himae_instruction_sets(void) {
    enum { AT_HWCAP = 16, HWCAP_ASIMDDP = sizeof(long) == 8 ? 1 << 20 : 1 << 24 };
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? HAS_NEON | HAS_NEONDOT : HAS_NEON;
}

#endif
