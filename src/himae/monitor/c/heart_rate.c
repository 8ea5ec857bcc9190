/* Heart rate as a distribution over the network's bins, which lie evenly in log rate.
 *
 * A runner's stride can pass for a pulse for minutes on end, so the model has a second hidden state: whether the
 * network follows the heart or the stride. Under motion a stride may begin at once, but the heart cannot leap.
 *
 * A window is calm, from 0 to 1, as far as it passes the gate and its frames are clean. Settings that come in pairs
 * are blended by that. */
#include "maths.h"
#include "monitor.h"

enum { HEART, STRIDE };

static const float LOWEST_BPM = 25, BIN_WIDTH = 0.03590100f; /* log(240 / 25) / 63 */
static const float LEAST_CALM_CLEAN = 0.8f, FULLY_CALM_CLEAN = 0.92f;

/* The rate drifts. Between calm windows it may also jump anywhere, as in a sudden tachycardia. All are per 10 s. */
static const float DRIFT = 0.05f;
static const float CALM_JUMPS = 0.05f, NOISY_JUMPS = 1e-9f;
static const float CALM_SWITCHES = 0.001f, NOISY_SWITCHES = 0.02f; /* between the two hidden states */
static const float FORGOTTEN_AFTER_S = 120;

/* Under noise a window has two opinions, its bins and the rhythm of its frames. Each is floored and softened by a
 * power: they are not independent, and neighbours under one motion repeat one error. */
static const float CALM_FLOOR = 3e-4f, NOISY_FLOOR = 0.4f; /* of the mean over the bins */
static const float BINS_POWER = 0.35f, RHYTHM_POWER = 0.55f;
static const float FAINTEST_POWER = 0.1f; /* in a spectrum: that of a sway of 0.004 */

/* A stride explains a peak at the rate of the steps, or of the arms an octave below. The heart is then near a
 * runner's rate, and likeliest where the wave has a line that the stride does not explain. */
enum {
    SLOWEST_ARMS = 31, FASTEST_ARMS = 37,   /* bins: 76 to 94 a minute */
    SLOWEST_STEPS = 47, FASTEST_STEPS = 56, /* 135 to 187 */
    SLOWEST_LINE = 33, FASTEST_LINE = 58,   /* 82 to 200 */
    FASTEST_WALK = 44,                      /* 121 */
    RUNNERS_HEART = 49,                     /* 145 */
    OCTAVE = 19,
};
static const float CALM_STRIDE_FIT = 0.05f, NOISY_STRIDE_FIT = 0.45f;
static const float RUNNERS_PULL = 0.8f; /* per squared log ratio of rates */
static const float LINE_FLOOR = 1.0f, STRONGEST_LINE = 8; /* of the mean over the bins */

/* The network learns a bell around the true rate, and that much of its spread is no doubt. */
static const float BELL_SD = 0.023f, LEAST_RELATIVE_SD = 0.008f, LARGEST_RELATIVE_SD = 0.2f;

/* Noise has peaks too. So a rate needs a trace of a pulse in its own window, and plain sightings not long from it:
 * one window that passes the gate, or several noisy ones. The sign of a pulse is the probability of the
 * likeliest bin, plus the share of the frames that are clean. */
static const float TRACE_SIGN = 0.045f, PLAIN_SIGN = 0.3f;
static const float LONGEST_UNSEEN_S = 60, NEVER_SEEN_S = 90, NOISY_SIGHTING_S = 25;

static float blend(float noisy, float calm, float share) { return noisy * raised(calm / noisy, share); }
static float bpm_at(float bin) { return LOWEST_BPM * exponential(bin * BIN_WIDTH); }

static int likeliest(const float *values, int first, int last) {
    int best = first;
    for (int i = first; i <= last; i++)
        if (values[i] > values[best]) best = i;
    return best;
}

static float sum(const float *values, int count) {
    float total = 0;
    for (int i = 0; i < count; i++) total += values[i];
    return total;
}

static void scale(float *values, float factor) {
    for (int i = 0; i < HIMAE_BINS; i++) values[i] *= factor;
}

/* ---- What one window says ---- */

/* The power of a tapered series of frames at each bin's rate, by Goertzel's recurrence. */
static void spectrum(const float *series, float *power) {
    float gain[HIMAE_BINS], last[HIMAE_BINS] = {0}, before[HIMAE_BINS] = {0};
    float mean = sum(series, HIMAE_FRAMES) / HIMAE_FRAMES;
    for (int i = 0; i < HIMAE_BINS; i++) gain[i] = 2 * cosine(TAU * bpm_at((float)i) / (60 * HIMAE_FRAME_RATE));
    for (int t = 0; t < HIMAE_FRAMES; t += 2) { /* two steps at once, so that the arrays need not swap */
        float taper = (float)((t + 1) * (HIMAE_FRAMES - t - 1)) * (4.f / (HIMAE_FRAMES * HIMAE_FRAMES));
        float first = taper * (series[t] - mean), second = taper * (series[t + 1] - mean);
        for (int i = 0; i < HIMAE_BINS; i++) {
            before[i] = first + gain[i] * last[i] - before[i];
            last[i] = second + gain[i] * before[i] - last[i];
        }
    }
    for (int i = 0; i < HIMAE_BINS; i++)
        power[i] = last[i] * last[i] + before[i] * before[i] - gain[i] * last[i] * before[i] + FAINTEST_POWER;
}

static void probabilities(const float *frames, int output, float *series) {
    for (int t = 0; t < HIMAE_FRAMES; t++) series[t] = sigmoid(frames[t * HIMAE_FRAME_OUTPUTS + output]);
}

static void multiply_softly(float *likelihood, const float *opinion, float floor, float power) {
    floor *= sum(opinion, HIMAE_BINS) / HIMAE_BINS;
    for (int i = 0; i < HIMAE_BINS; i++) likelihood[i] *= raised(opinion[i] + floor, power);
}

/* How the lines in the wave's slope favour each bin, with a mean of 1, once a stride at `steps` is left out. */
static void weigh_lines(const float *wave, int steps, float *favour) {
    float slope[HIMAE_FRAMES], counts[HIMAE_BINS], power[HIMAE_BINS], total = 0;
    for (int t = 0; t < HIMAE_FRAMES; t++, wave += HIMAE_WAVE_PER_FRAME) slope[t] = wave[3] - wave[0];
    spectrum(slope, power);
    for (int i = 0; i < HIMAE_BINS; i++) {
        int is_stride = magnitude(i - steps) <= 2 || magnitude(i + OCTAVE - steps) <= 4;
        counts[i] = i >= SLOWEST_LINE && i <= FASTEST_LINE && !is_stride;
        power[i] *= counts[i];
    }
    float count = sum(counts, HIMAE_BINS), mean = sum(power, HIMAE_BINS) / count;
    for (int i = 0; i < HIMAE_BINS; i++) favour[i] = square_root(smaller(power[i] / mean, STRONGEST_LINE) + LINE_FLOOR);
    for (int i = 0; i < HIMAE_BINS; i++) total += counts[i] * favour[i];
    for (int i = 0; i < HIMAE_BINS; i++) favour[i] = counts[i] ? favour[i] * count / total : 1;
}

static void weigh_stride(const float *wave, himae_rate_evidence *evidence) {
    const float *of_heart = evidence->likelihood[HEART];
    int arms = likeliest(of_heart, SLOWEST_ARMS, FASTEST_ARMS);
    int steps = likeliest(of_heart, SLOWEST_STEPS, FASTEST_STEPS);
    int is_arms = of_heart[arms] > of_heart[steps];
    float explained = larger(of_heart[arms], of_heart[steps]), favour[HIMAE_BINS];
    for (int i = 0; i < HIMAE_BINS; i++) favour[i] = 1;
    if (wave && evidence->calm < 1) weigh_lines(wave, is_arms ? arms + OCTAVE : steps, favour);

    float fit = blend(NOISY_STRIDE_FIT, CALM_STRIDE_FIT, evidence->calm);
    for (int i = 0; i < HIMAE_BINS; i++) {
        /* A peak among the arms' rates is as often a walker's heart, and the other line the steps. */
        float line = is_arms && i <= FASTEST_WALK ? smaller(favour[i], 1) : favour[i];
        float distance = BIN_WIDTH * (float)(i - RUNNERS_HEART);
        float suits_a_runner = 1 / (1 + RUNNERS_PULL * distance * distance);
        evidence->likelihood[STRIDE][i] = fit * suits_a_runner * larger(of_heart[i], explained * line);
    }
}

void himae_weigh_rates(const float *logits, const float *frames, const float *wave, int noisy,
                       himae_rate_evidence *evidence) {
    float opinion[HIMAE_BINS], series[HIMAE_FRAMES], clean = !noisy;
    if (frames) {
        probabilities(frames, HIMAE_FRAME_CLEAN, series);
        clean = sum(series, HIMAE_FRAMES) / HIMAE_FRAMES;
    }
    float top = logits[likeliest(logits, 0, HIMAE_BINS - 1)];
    for (int i = 0; i < HIMAE_BINS; i++) opinion[i] = exponential(logits[i] - top);
    float sign = 1 / sum(opinion, HIMAE_BINS) + clean;
    float calm = noisy ? 0 : clamp((clean - LEAST_CALM_CLEAN) / (FULLY_CALM_CLEAN - LEAST_CALM_CLEAN), 0, 1);
    evidence->calm = calm;
    evidence->has_trace = !noisy || sign >= TRACE_SIGN;
    evidence->sighting_s = sign < PLAIN_SIGN ? 0 : noisy ? NOISY_SIGHTING_S : NEVER_SEEN_S;
    evidence->wants_halfway = calm == 0 && evidence->has_trace;

    float *of_heart = evidence->likelihood[HEART];
    for (int i = 0; i < HIMAE_BINS; i++) of_heart[i] = 1;
    if (evidence->has_trace)
        multiply_softly(of_heart, opinion, blend(NOISY_FLOOR, CALM_FLOOR, calm), blend(BINS_POWER, 1, calm));
    if (evidence->has_trace && frames && calm < 1) {
        probabilities(frames, HIMAE_FRAME_BEAT, series);
        spectrum(series, opinion);
        multiply_softly(of_heart, opinion, NOISY_FLOOR, RHYTHM_POWER * (1 - calm));
    }
    scale(of_heart, 1 / of_heart[likeliest(of_heart, 0, HIMAE_BINS - 1)]);
    weigh_stride(evidence->has_trace ? wave : 0, evidence);
}

/* ---- Beliefs ---- */

static void normalise(himae_belief *belief) {
    float factor = 1 / (sum(belief->probability[HEART], HIMAE_BINS) + sum(belief->probability[STRIDE], HIMAE_BINS));
    scale(belief->probability[HEART], factor);
    scale(belief->probability[STRIDE], factor);
}

static void multiply(himae_belief *belief, const float factors[2][HIMAE_BINS]) {
    for (int state = HEART; state <= STRIDE; state++)
        for (int i = 0; i < HIMAE_BINS; i++) belief->probability[state][i] *= factors[state][i];
    normalise(belief);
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

void himae_belief_move(himae_belief *belief, double time_s, float calm) {
    float *heart = belief->probability[HEART], *stride = belief->probability[STRIDE];
    float elapsed_s = (float)magnitude(time_s - belief->time_s), tens = elapsed_s / 10;
    float both_calm = smaller(calm, belief->calm);
    belief->time_s = time_s;
    belief->calm = calm;
    belief->unseen_s = smaller(belief->unseen_s + elapsed_s, NEVER_SEEN_S);
    if (heart[0] == 0 || elapsed_s > FORGOTTEN_AFTER_S) {
        for (int i = 0; i < HIMAE_BINS; i++) heart[i] = stride[i] = 0.5f / HIMAE_BINS;
        belief->unseen_s = NEVER_SEEN_S;
        return;
    }
    float decay = exponential(-BIN_WIDTH / (DRIFT * square_root(tens / 2)));
    for (int half = 0; half < 2; half++) {
        spread(heart, decay);
        spread(stride, decay);
    }
    normalise(belief);
    float jumps = tens * blend(NOISY_JUMPS, CALM_JUMPS, both_calm);
    float switches = tens * blend(NOISY_SWITCHES, CALM_SWITCHES, both_calm);
    for (int i = 0; i < HIMAE_BINS; i++) {
        heart[i] += jumps / HIMAE_BINS;
        float switching = switches * (heart[i] - stride[i]);
        heart[i] -= switching;
        stride[i] += switching;
    }
}

void himae_belief_observe(himae_belief *belief, const himae_rate_evidence *evidence) {
    multiply(belief, evidence->likelihood);
    belief->unseen_s = larger(belief->unseen_s - evidence->sighting_s, 0);
}

void himae_belief_join(himae_belief *belief, const himae_belief *other) {
    multiply(belief, other->probability);
    belief->unseen_s = smaller(belief->unseen_s, other->unseen_s);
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
    for (int i = 0; i < HIMAE_BINS; i++)
        probability[i] = belief->probability[HEART][i] + belief->probability[STRIDE][i];
    float centre = median(probability);
    for (int i = 0; i < HIMAE_BINS; i++) variance += probability[i] * ((float)i - centre) * ((float)i - centre);
    float relative_sd = larger(square_root(BIN_WIDTH * BIN_WIDTH * variance - BELL_SD * BELL_SD), LEAST_RELATIVE_SD);
    int has_pulse = evidence->has_trace && belief->unseen_s <= LONGEST_UNSEEN_S;
    if (relative_sd > LARGEST_RELATIVE_SD || !has_pulse) return (himae_rate){NOT_A_NUMBER, NOT_A_NUMBER};
    float bpm = bpm_at(centre) / stretch;
    return (himae_rate){bpm, bpm * relative_sd};
}
