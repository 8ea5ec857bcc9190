/* The hard rules of signal/windows.py, for a watch, which has no NumPy. A test holds the two together. */
#include "internal.h"

int himae_has_gap(const double *raw, int samples) {
    int64_t missing = 0; /* as wide as a sample, so that the loop vectorises */
    for (int i = 0; i < samples; i++) missing |= !(__builtin_fabs(raw[i]) < LARGEST_SAMPLE);
    return missing != 0;
}

static int longest_repeat(const double *raw, int samples) {
    int longest = 0;
    for (int i = 1, run = 0; i < samples; i++) {
        run = raw[i] == raw[i - 1] ? run + 1 : 0;
        if (run > longest) longest = run;
    }
    return longest;
}

/* Whether the window is clipped at one of its two extremes. */
static int is_rail(const double *raw, int samples, double extreme, double range) {
    int exact = 0, on_rail = 0, near = 0;
    for (int i = 0; i < samples; i++) {
        double distance = __builtin_fabs(raw[i] - extreme);
        exact += distance == 0;
        on_rail += RAIL_BAND * distance <= range;
        near += APPROACH_BAND * distance <= range;
    }
    double most = CLIPPED_SHARE * samples;
    return exact > most || (on_rail > most && on_rail > RAIL_TO_APPROACH * (near - on_rail));
}

int himae_hard_rules(const double *raw, int samples) {
    if (himae_has_gap(raw, samples)) return STATUS_GAP;
    double low = raw[0], high = raw[0];
    for (int i = 1; i < samples; i++) {
        if (raw[i] < low) low = raw[i];
        if (raw[i] > high) high = raw[i];
    }
    if (high <= low + ROUNDING * __builtin_fabs(low)) return STATUS_FLAT;
    if (longest_repeat(raw, samples) >= FLAT_SECONDS * (samples / 10.0)) return STATUS_FLAT;
    if (is_rail(raw, samples, low, high - low) || is_rail(raw, samples, high, high - low)) return STATUS_CLIPPED;
    return STATUS_OK;
}
