/* Heart rate as a distribution over the network's bins, which lie evenly in log rate. */
#include "maths.h"
#include "monitor.h"

static const float LOWEST_BPM = 25, BIN_WIDTH = 0.03590100f; /* log(240 / 25) / 63 */

/* Between windows the rate takes a Laplace step, or now and then jumps anywhere. */
static const float STEP_IN_10_S = 0.04f;
static const float JUMPS_IN_10_S = 0.001f;
static const float FORGOTTEN_AFTER_S = 120;

/* A window's probabilities are raised to a power, since neighbours under one motion repeat one error. */
static const float CLEAN_POWER = 1.0f;
static const float NOISY_POWER = 0.6f;
static const float LEAST_LIKELIHOOD = 1e-5f;

static const float SD_SCALE = 1.0f;
static const float LARGEST_RELATIVE_SD = 0.25f;
/* A noisy window whose likeliest bin has less than this probability shows no trace of a pulse. */
static const float LEAST_PEAK = 0.03f;

static void normalise(float *probability) {
    float total = 0;
    for (int i = 0; i < HIMAE_BINS; i++) total += probability[i];
    float scale = 1 / total;
    for (int i = 0; i < HIMAE_BINS; i++) probability[i] *= scale;
}

/* Each bin's probability over that of the likeliest, to a power. */
static void relative_likelihood(const float *logits, float power, float *likelihood) {
    float highest = logits[0];
    for (int i = 1; i < HIMAE_BINS; i++) highest = larger(highest, logits[i]);
    for (int i = 0; i < HIMAE_BINS; i++) likelihood[i] = exponential(power * (logits[i] - highest));
}

/* Convolve with decay^|distance|, as one running sum from each side. */
static void spread(float *probability, float decay) {
    float from_below[HIMAE_BINS], sum = 0;
    for (int i = 0; i < HIMAE_BINS; i++) {
        from_below[i] = sum;
        sum = decay * (sum + probability[i]);
    }
    sum = 0;
    for (int i = HIMAE_BINS - 1; i >= 0; i--) {
        sum = decay * sum + probability[i];
        probability[i] = sum + from_below[i];
    }
    normalise(probability);
}

void himae_belief_move(himae_belief *belief, double time_s) {
    float elapsed_s = (float)magnitude(time_s - belief->time_s);
    belief->time_s = time_s;
    if (belief->probability[0] == 0 || elapsed_s > FORGOTTEN_AFTER_S) {
        for (int i = 0; i < HIMAE_BINS; i++) belief->probability[i] = 1.f / HIMAE_BINS;
        return;
    }
    float step = STEP_IN_10_S * square_root(elapsed_s / 10), jump = JUMPS_IN_10_S * elapsed_s / 10;
    spread(belief->probability, exponential(-BIN_WIDTH / step));
    for (int i = 0; i < HIMAE_BINS; i++) belief->probability[i] += jump * (1.f / HIMAE_BINS - belief->probability[i]);
}

void himae_belief_observe(himae_belief *belief, const float *logits, int noisy) {
    float likelihood[HIMAE_BINS];
    relative_likelihood(logits, noisy ? NOISY_POWER : CLEAN_POWER, likelihood);
    for (int i = 0; i < HIMAE_BINS; i++) belief->probability[i] *= likelihood[i] + LEAST_LIKELIHOOD;
    normalise(belief->probability);
}

void himae_belief_join(himae_belief *belief, const himae_belief *other) {
    for (int i = 0; i < HIMAE_BINS; i++) belief->probability[i] *= other->probability[i];
    normalise(belief->probability);
}

static int shows_a_pulse(const float *logits) {
    float likelihood[HIMAE_BINS], total = 0;
    relative_likelihood(logits, 1, likelihood);
    for (int i = 0; i < HIMAE_BINS; i++) total += likelihood[i];
    return 1 / total >= LEAST_PEAK;
}

/* In bins, with each bin's probability spread evenly over its width. */
static float median(const float *probability) {
    int bin = 0;
    float below = 0;
    while (bin < HIMAE_BINS - 1 && below + probability[bin] < 0.5f) below += probability[bin++];
    return (float)bin - 0.5f + (0.5f - below) / probability[bin];
}

himae_rate himae_belief_rate(const himae_belief *belief, const float *logits, int noisy, float stretch) {
    float centre = median(belief->probability), variance = 0;
    for (int i = 0; i < HIMAE_BINS; i++) variance += belief->probability[i] * ((float)i - centre) * ((float)i - centre);
    float relative_sd = SD_SCALE * BIN_WIDTH * square_root(variance);
    if (relative_sd > LARGEST_RELATIVE_SD || (noisy && !shows_a_pulse(logits)))
        return (himae_rate){NOT_A_NUMBER, NOT_A_NUMBER};
    float bpm = LOWEST_BPM * exponential(centre * BIN_WIDTH) / stretch;
    return (himae_rate){bpm, bpm * relative_sd};
}
