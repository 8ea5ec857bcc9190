/* What only Python calls, mostly the steps over many windows at once. A watch does not need this file. */
#include "maths.h"
#include "monitor.h"

HIMAE_STEP const int32_t himae_beats_bytes = sizeof(himae_beats);
HIMAE_STEP const int32_t himae_cutter_bytes = sizeof(himae_cutter);
HIMAE_STEP const int32_t himae_tracker_bytes = sizeof(himae_tracker);

HIMAE_STEP int himae_ring_bytes(double rate, double seconds) {
    return HIMAE_RING_SLOTS(rate, seconds) * (int)sizeof(himae_slot);
}

/* Whether a whole window is far from flat or clipped. That spares a stream NumPy's slow look at one window. */
HIMAE_STEP int himae_is_ordinary(const double *raw, int samples, double rate) {
    double low = raw[0], high = raw[0];
    int repeats = 0, near_low = 0, near_high = 0;
    for (int i = 1; i < samples; i++) {
        if (raw[i] < low) low = raw[i];
        if (raw[i] > high) high = raw[i];
        repeats += raw[i] == raw[i - 1];
    }
    double band = (high - low) / 150;
    for (int i = 0; i < samples; i++) {
        near_low += raw[i] <= low + band;
        near_high += raw[i] >= high - band;
    }
    return high - low > 1e-9 * magnitude(low) && repeats < rate && 8 * near_low < samples && 8 * near_high < samples;
}

typedef struct {
    double start_s, begin_s, end_s;
    int64_t noisy;
    himae_rate_evidence of_rate;
} window;

static const float *at(uint64_t address) { return (const float *)(uintptr_t)address; }

/* Fill in each window's `of_rate`. The other arrays hold the address of each window's outputs. */
HIMAE_STEP void himae_weigh_windows(int count, window *windows, const uint64_t *logits, const uint64_t *frames,
                                    const uint64_t *waves) {
    for (int i = 0; i < count; i++)
        himae_weigh_rates(at(logits[i]), at(frames[i]), at(waves[i]), (int)windows[i].noisy, &windows[i].of_rate);
}

/* Heart rate from past and future: the same filter runs forward, then backward. `past` is scratch space. */
HIMAE_STEP void himae_smooth_rates(int count, const window *windows, double seconds, himae_belief *past,
                                   himae_rate *rates) {
    himae_belief belief = {0};
    for (int i = 0; i < count; i++) {
        himae_belief_move(&belief, windows[i].start_s, windows[i].of_rate.calm);
        himae_belief_observe(&belief, &windows[i].of_rate);
        past[i] = belief;
    }
    belief = (himae_belief){0};
    for (int i = count - 1; i >= 0; i--) {
        float stretch = (float)((windows[i].end_s - windows[i].begin_s) / seconds);
        himae_belief_move(&belief, windows[i].start_s, windows[i].of_rate.calm);
        himae_belief_join(&past[i], &belief);
        rates[i] = himae_belief_rate(&past[i], &windows[i].of_rate, stretch);
        himae_belief_observe(&belief, &windows[i].of_rate);
    }
}

/* Returns how many episodes it wrote, which is at most `count`. */
HIMAE_STEP int himae_find_episodes(int count, const double *start_s, const float *scores, double seconds,
                                   double threshold, himae_episode *found) {
    himae_episodes episodes;
    himae_episodes_init(&episodes, (float)seconds, (float)threshold);
    int ended = 0;
    for (int i = 0; i < count; i++) {
        if (!is_number(scores[i])) continue;
        if (himae_episodes_wait(&episodes, start_s[i])) found[ended++] = episodes.episode;
        if (himae_episodes_add(&episodes, start_s[i], scores[i]) == HIMAE_EPISODE_ENDED)
            found[ended++] = episodes.episode;
    }
    if (himae_episodes_finish(&episodes)) found[ended++] = episodes.episode;
    return ended;
}

/* Returns how many beats it wrote. `frames` and `waves` hold the address of each window's. */
HIMAE_STEP int himae_find_beats(himae_beats *beats, int count, const window *windows, const uint64_t *frames,
                                const uint64_t *waves, const himae_rate *rates, himae_beat *found) {
    int written = 0;
    for (int i = 0; i < count; i++)
        written += himae_beats_add(beats, windows[i].begin_s, windows[i].end_s, at(frames[i]), at(waves[i]),
                                   (int)windows[i].noisy, rates[i].bpm, found + written);
    return written;
}
