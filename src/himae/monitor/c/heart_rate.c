/* Heart rate as a distribution over the network's bins, which lie evenly in log rate.
 *
 * A runner's steps can pass for a pulse for minutes on end, so the model has a second hidden state: whether the
 * network follows the heart or the steps. Under motion the steps may begin at once, but the heart cannot leap. */
#include "maths.h"
#include "monitor.h"

enum { HEART, STEPS };

static const float LOWEST_BPM = 25, BIN_WIDTH = 0.03590100f; /* log(240 / 25) / 63 */

/* The rate takes a Laplace step. Between clean windows it may also jump anywhere, as in a sudden tachycardia. */
static const float STEP_IN_10_S = 0.05f;
static const float CLEAN_JUMPS_IN_10_S = 0.05f;
static const float NOISY_JUMPS_IN_10_S = 1e-9f;
static const float CLEAN_SWITCHES_IN_10_S = 0.001f; /* between following the heart and the steps */
static const float NOISY_SWITCHES_IN_10_S = 0.03f;
static const float FORGOTTEN_AFTER_S = 120;

/* A noisy window's two opinions, its bins and the rhythm of its frames, are each floored and softened by a power:
 * they are not independent, and neighbours under one motion repeat one error. */
static const float CLEAN_FLOOR = 1e-5f;
static const float NOISY_FLOOR = 0.3f; /* of the mean over the bins */
static const float BINS_POWER = 0.4f;
static const float RHYTHM_POWER = 0.5f;
static const float FAINTEST_RHYTHM = 0.1f; /* the power of a sway of 0.004 in the beat probability */

/* Steps explain a peak in these bins (135 to 190 a minute) this well, and leave the heart near a runner's rate. */
enum { SLOWEST_STEPS = 47, FASTEST_STEPS = 56, RUNNERS_HEART = 48 };
static const float NOISY_STEPS_FIT = 0.53f;
static const float CLEAN_STEPS_FIT = 0.03f;
static const float RUNNERS_PULL = 1.0f; /* per squared log ratio of rates */

static const float LARGEST_RELATIVE_SD = 0.2f;

/* Noise has peaks too. So a rate needs a trace of a pulse in its own window, and a plain one not long from it.
 * In a noisy window, both are judged by the probability of the likeliest bin. */
static const float TRACE_PEAK = 0.04f;
static const float PLAIN_PEAK = 0.2f;
static const float LONGEST_UNSEEN_S = 60;

static float bpm_at(float bin) { return LOWEST_BPM * exponential(bin * BIN_WIDTH); }

static float highest(const float *values, int count) {
    float most = values[0];
    for (int i = 1; i < count; i++) most = larger(most, values[i]);
    return most;
}

static float sum(const float *values) {
    float total = 0;
    for (int i = 0; i < HIMAE_BINS; i++) total += values[i];
    return total;
}

static void scale(float *values, float factor) {
    for (int i = 0; i < HIMAE_BINS; i++) values[i] *= factor;
}

/* ---- What one window says ---- */

/* The power of the tapered beat probabilities at each bin's rate, by Goertzel's recurrence. */
static void rhythm_power(const float *frames, float *power) {
    float beat[HIMAE_FRAMES], mean = 0;
    for (int t = 0; t < HIMAE_FRAMES; t++) beat[t] = sigmoid(frames[t * HIMAE_FRAME_OUTPUTS]);
    for (int t = 0; t < HIMAE_FRAMES; t++) mean += beat[t] / HIMAE_FRAMES;

    float gain[HIMAE_BINS], last[HIMAE_BINS] = {0}, before[HIMAE_BINS] = {0};
    for (int i = 0; i < HIMAE_BINS; i++) gain[i] = 2 * cosine(TAU * bpm_at((float)i) / (60 * HIMAE_FRAME_RATE));
    for (int t = 0; t < HIMAE_FRAMES; t += 2) { /* two steps at once, so that the arrays need not swap */
        float taper = (float)((t + 1) * (HIMAE_FRAMES - t - 1)) * (4.f / (HIMAE_FRAMES * HIMAE_FRAMES));
        float first = taper * (beat[t] - mean), second = taper * (beat[t + 1] - mean);
        for (int i = 0; i < HIMAE_BINS; i++) {
            before[i] = first + gain[i] * last[i] - before[i];
            last[i] = second + gain[i] * before[i] - last[i];
        }
    }
    for (int i = 0; i < HIMAE_BINS; i++)
        power[i] = last[i] * last[i] + before[i] * before[i] - gain[i] * last[i] * before[i] + FAINTEST_RHYTHM;
}

static void multiply_softly(float *likelihood, const float *opinion, float power) {
    float floor = NOISY_FLOOR * sum(opinion) / HIMAE_BINS;
    for (int i = 0; i < HIMAE_BINS; i++) likelihood[i] *= exponential(power * logarithm(opinion[i] + floor));
}

void himae_weigh_rates(const float *logits, const float *frames, int noisy, himae_rate_evidence *evidence) {
    float opinion[HIMAE_BINS], *likelihood = evidence->likelihood, top = highest(logits, HIMAE_BINS);
    for (int i = 0; i < HIMAE_BINS; i++) opinion[i] = exponential(logits[i] - top);
    evidence->noisy = noisy;
    float peak = 1 / sum(opinion);
    evidence->has_trace = !noisy || peak >= TRACE_PEAK;
    evidence->is_plain = !noisy || peak >= PLAIN_PEAK;
    for (int i = 0; i < HIMAE_BINS; i++) likelihood[i] = noisy ? 1 : opinion[i] + CLEAN_FLOOR;
    if (!noisy || !evidence->has_trace) return;

    multiply_softly(likelihood, opinion, BINS_POWER);
    if (frames) {
        rhythm_power(frames, opinion);
        multiply_softly(likelihood, opinion, RHYTHM_POWER);
    }
    scale(likelihood, 1 / highest(likelihood, HIMAE_BINS));
}

/* ---- Beliefs ---- */

static void normalise(himae_belief *belief) {
    float factor = 1 / (sum(belief->probability[HEART]) + sum(belief->probability[STEPS]));
    scale(belief->probability[HEART], factor);
    scale(belief->probability[STEPS], factor);
}

/* Convolve with decay^|distance|, as one running sum from each side. */
static void spread(float *probability, float decay) {
    float from_below[HIMAE_BINS], below = 0, above = 0;
    for (int i = 0; i < HIMAE_BINS; i++) {
        from_below[i] = below;
        below = decay * (below + probability[i]);
    }
    for (int i = HIMAE_BINS - 1; i >= 0; i--) {
        above = decay * above + probability[i];
        probability[i] = above + from_below[i];
    }
}

void himae_belief_move(himae_belief *belief, double time_s, int noisy) {
    float *heart = belief->probability[HEART], *steps = belief->probability[STEPS];
    float elapsed_s = (float)magnitude(time_s - belief->time_s), tens = elapsed_s / 10;
    int is_calm = !noisy && !belief->noisy;
    float jump = tens * (is_calm ? CLEAN_JUMPS_IN_10_S : NOISY_JUMPS_IN_10_S);
    float switches = tens * (is_calm ? CLEAN_SWITCHES_IN_10_S : NOISY_SWITCHES_IN_10_S);
    belief->unseen_s += elapsed_s;
    belief->time_s = time_s;
    belief->noisy = noisy;
    if (heart[0] == 0 || elapsed_s > FORGOTTEN_AFTER_S) {
        for (int i = 0; i < HIMAE_BINS; i++) heart[i] = steps[i] = 0.5f / HIMAE_BINS;
        belief->unseen_s = FORGOTTEN_AFTER_S;
        return;
    }
    float decay = exponential(-BIN_WIDTH / (STEP_IN_10_S * square_root(tens)));
    spread(heart, decay);
    spread(steps, decay);
    normalise(belief);
    for (int i = 0; i < HIMAE_BINS; i++) {
        heart[i] += jump / HIMAE_BINS;
        float switching = switches * (heart[i] - steps[i]);
        heart[i] -= switching;
        steps[i] += switching;
    }
}

void himae_belief_observe(himae_belief *belief, const himae_rate_evidence *evidence) {
    const float *likelihood = evidence->likelihood;
    float of_steps = highest(likelihood + SLOWEST_STEPS, FASTEST_STEPS - SLOWEST_STEPS + 1);
    float fit = evidence->noisy ? NOISY_STEPS_FIT : CLEAN_STEPS_FIT;
    for (int i = 0; i < HIMAE_BINS; i++) {
        float distance = BIN_WIDTH * (float)(i - RUNNERS_HEART);
        float suits_a_runner = 1 / (1 + RUNNERS_PULL * distance * distance);
        belief->probability[HEART][i] *= likelihood[i];
        belief->probability[STEPS][i] *= fit * suits_a_runner * larger(likelihood[i], of_steps);
    }
    if (evidence->is_plain) belief->unseen_s = 0;
    normalise(belief);
}

void himae_belief_join(himae_belief *belief, const himae_belief *other) {
    for (int state = HEART; state <= STEPS; state++)
        for (int i = 0; i < HIMAE_BINS; i++) belief->probability[state][i] *= other->probability[state][i];
    belief->unseen_s = smaller(belief->unseen_s, other->unseen_s);
    normalise(belief);
}

/* In bins, with each bin's probability spread evenly over its width. */
static float median(const float *probability) {
    int bin = 0;
    float below = 0;
    while (bin < HIMAE_BINS - 1 && below + probability[bin] < 0.5f) below += probability[bin++];
    return (float)bin - 0.5f + (0.5f - below) / probability[bin];
}

himae_rate himae_belief_rate(const himae_belief *belief, const himae_rate_evidence *evidence, float stretch) {
    float probability[HIMAE_BINS], variance = 0;
    for (int i = 0; i < HIMAE_BINS; i++) probability[i] = belief->probability[HEART][i] + belief->probability[STEPS][i];
    float centre = median(probability);
    for (int i = 0; i < HIMAE_BINS; i++) variance += probability[i] * ((float)i - centre) * ((float)i - centre);
    float relative_sd = BIN_WIDTH * square_root(variance);
    int has_pulse = evidence->has_trace && belief->unseen_s <= LONGEST_UNSEEN_S;
    if (relative_sd > LARGEST_RELATIVE_SD || !has_pulse) return (himae_rate){NOT_A_NUMBER, NOT_A_NUMBER};
    float bpm = bpm_at(centre) / stretch;
    return (himae_rate){bpm, bpm * relative_sd};
}
