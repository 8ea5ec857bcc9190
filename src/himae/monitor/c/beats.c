/* Beats. Windows vote on one track of frames, so a beat at an edge is neither lost nor doubled. A search then
 * finds the best path of beats through the votes: on a clear pulse the votes decide, and under motion the
 * tracked heart rate fills in. Last, each clean beat is moved to the steepest point of its upstroke. */
#include "maths.h"
#include "monitor.h"

enum { BEAT, PVC, PAC, CLEAN, OUTPUTS }; /* the network's logits for a frame */
enum {
    FRAME_RATE = 25,
    WAVE = HIMAE_FRAMES * HIMAE_WAVE_PER_FRAME,
    NONE = -1,
    SHORTEST = 6,                      /* frames between beats: 250 bpm */
    LAG = 3 * FRAME_RATE,              /* the search is this far ahead of the beats that it gives */
    LONGEST = 5 * FRAME_RATE,          /* interval that the ring still holds */
    MOST_FRAMES = 1 << 30,             /* 497 days, after which the count starts again */
};

static const float EDGE_FRAMES = 50; /* over which a window's vote fades in and out */

/* A path scores each beat's log odds, and a bonus for each interval that suits the heart rate. */
static const float BEAT_BIAS = 0.0f;
static const float RHYTHM_BONUS = 2.0f;
static const float RHYTHM_WIDTH = 0.25f;
static const float EARLY_SHARE = 0.6f; /* of the usual interval */
static const float EARLY_PENALTY = 1.0f;

static const float TRUSTED_CLEAN = 0.0f; /* a logit */
static const float TRUSTED_CONFIDENCE = 0.5f;
static const float PVC_MARGIN = 0.0f;
static const float PAC_MARGIN = 0.0f;
static const float UPSTROKE_REACH = 6; /* samples of the wave */

static himae_frame *frame_at(himae_beats *beats, int32_t index) {
    return &beats->ring[(uint32_t)index % HIMAE_FRAME_RING];
}

/* The wave's slope, `offset` of its samples from a frame. */
static float slope_at(himae_beats *beats, int32_t index, int offset) {
    uint32_t sample = (uint32_t)index * HIMAE_WAVE_PER_FRAME + (uint32_t)offset;
    const himae_frame *frame = frame_at(beats, (int32_t)(sample / HIMAE_WAVE_PER_FRAME));
    return frame->slope[sample % HIMAE_WAVE_PER_FRAME] / frame->weight;
}

static float between(const float *values, int stride, float position) {
    int below = (int)position;
    float low = values[below * stride], high = values[(below + 1) * stride];
    return low + (position - (float)below) * (high - low);
}

/* ---- Voting ---- */

static void vote(himae_beats *beats, double begin_s, double end_s, const float *frames, const float *wave,
                 int noisy, float bpm) {
    double begin = (begin_s - beats->origin_s) * FRAME_RATE;
    float step = (float)(HIMAE_FRAMES / (FRAME_RATE * (end_s - begin_s)));
    int32_t first = nearest(begin), count = nearest((end_s - begin_s) * FRAME_RATE);
    float offset = (float)(first - begin);
    for (; beats->covered < first + count; beats->covered++) *frame_at(beats, beats->covered) = (himae_frame){0};

    for (int i = 0; i < count; i++) {
        himae_frame *frame = frame_at(beats, first + i);
        float position = ((float)i + offset) * step; /* among the window's own frames */
        float inside = clamp(position, 0, HIMAE_FRAMES - 1.001f);
        float weight = smaller((smaller(inside, HIMAE_FRAMES - 1 - inside) + 1) / EDGE_FRAMES, 1);
        frame->weight += weight;
        frame->beat += weight * sigmoid(between(frames + BEAT, OUTPUTS, inside));
        frame->pvc += weight * between(frames + PVC, OUTPUTS, inside);
        frame->pac += weight * between(frames + PAC, OUTPUTS, inside);
        frame->clean += weight * between(frames + CLEAN, OUTPUTS, inside);
        frame->scored += noisy ? 0 : weight;
        frame->has_rate += is_number(bpm) ? weight : 0;
        frame->bpm += is_number(bpm) ? weight * bpm : 0;
        for (int j = 0; j < HIMAE_WAVE_PER_FRAME; j++) {
            float sample = clamp(position * HIMAE_WAVE_PER_FRAME + (float)j * step, 1, WAVE - 2.001f);
            frame->slope[j] += weight * (between(wave + 1, 1, sample) - between(wave - 1, 1, sample));
        }
    }
}

static float beat_probability(const himae_frame *frame) { return frame->beat / frame->weight; }

/* ---- Searching ---- */

typedef struct {
    double score;
    int32_t beat;
} path;

static path better(path a, path b) { return b.score > a.score ? b : a; }

/* The best path whose last beat is at or before this frame. */
static path leader_at(himae_beats *beats, int32_t index) {
    if (index < 0) return (path){0, NONE};
    return (path){frame_at(beats, index)->leader_score, frame_at(beats, index)->leader};
}

/* The best path to put a beat at `index` after, where beats usually lie `period` frames apart. */
static path best_before(himae_beats *beats, int32_t index, float period) {
    path best = leader_at(beats, index - SHORTEST);
    best.score -= EARLY_PENALTY;
    best = better(best, leader_at(beats, index - nearest(larger(EARLY_SHARE * period, SHORTEST))));
    float width = RHYTHM_WIDTH * period;
    for (int interval = nearest(larger(period - width, SHORTEST)); interval < period + width; interval++) {
        if (interval > index) break;
        float misfit = ((float)interval - period) / width;
        double score = frame_at(beats, index - interval)->path_score + RHYTHM_BONUS * (1 - misfit * misfit);
        best = better(best, (path){score, index - interval});
    }
    return best;
}

static void search(himae_beats *beats, int32_t index) {
    himae_frame *frame = frame_at(beats, index);
    path before = leader_at(beats, index - SHORTEST);
    if (frame->has_rate > 0) before = best_before(beats, index, 60 * FRAME_RATE * frame->has_rate / frame->bpm);
    frame->previous = before.beat;
    frame->path_score = before.score + logit(beat_probability(frame)) + BEAT_BIAS;
    path leader = better(leader_at(beats, index - 1), (path){frame->path_score, index});
    frame->leader = leader.beat;
    frame->leader_score = leader.score;
}

/* ---- Describing a beat ---- */

/* Where a parabola through three neighbours peaks, from the middle one. */
static float vertex(float before, float middle, float after) {
    float curvature = before - 2 * middle + after;
    return curvature < 0 ? clamp((before - after) / (2 * curvature), -0.5f, 0.5f) : 0;
}

/* In frames from `index`, or NaN if the wave has no upstroke there, as after a beat that ejects nothing. */
static float steepest_upstroke(himae_beats *beats, int32_t index) {
    int reach = (int)UPSTROKE_REACH, steepest = -reach;
    for (int i = -reach; i <= reach; i++)
        if (slope_at(beats, index, i) > slope_at(beats, index, steepest)) steepest = i;
    float peak = slope_at(beats, index, steepest);
    if (peak <= 0 || steepest == -reach || steepest == reach) return NOT_A_NUMBER;
    float shift = vertex(slope_at(beats, index, steepest - 1), peak, slope_at(beats, index, steepest + 1));
    return ((float)steepest + shift) / HIMAE_WAVE_PER_FRAME;
}

static int kind_of(const himae_frame *frame) {
    float pvc = frame->pvc / frame->weight, pac = frame->pac / frame->weight;
    if (pvc > PVC_MARGIN && pvc > pac) return HIMAE_PVC;
    return pac > PAC_MARGIN ? HIMAE_PAC : HIMAE_NORMAL;
}

static int is_clean(const himae_frame *frame) { return frame->clean > TRUSTED_CLEAN * frame->weight; }

/* Whether no beat can have hidden between the last one and this frame. */
static int clean_since_last_beat(himae_beats *beats, int32_t index) {
    if (index - beats->last_beat > LONGEST) return 0;
    for (int32_t i = beats->last_beat; i < index; i++)
        if (!is_clean(frame_at(beats, i))) return 0;
    return 1;
}

static himae_beat describe(himae_beats *beats, int32_t index) {
    const himae_frame *frame = frame_at(beats, index);
    himae_beat beat = {.interval_ms = NOT_A_NUMBER, .confidence = beat_probability(frame)};
    beat.scored = frame->scored >= frame->weight / 2;
    beat.kind = beat.scored ? kind_of(frame) : HIMAE_NORMAL;

    int inside = index >= 2 && index < beats->covered - 2;
    float shift = inside ? steepest_upstroke(beats, index) : NOT_A_NUMBER;
    int trusted = is_number(shift) && is_clean(frame) && beat.confidence >= TRUSTED_CONFIDENCE;
    if (!is_number(shift)) shift = 0;
    beat.time_s = beats->origin_s + (index + (double)shift) / FRAME_RATE;
    if (trusted && beats->last_trusted && clean_since_last_beat(beats, index))
        beat.interval_ms = (float)(1000 * (beat.time_s - beats->last_beat_s));

    beats->last_beat = index;
    beats->last_beat_s = beat.time_s;
    beats->last_trusted = trusted;
    return beat;
}

/* Write the new beats of the best path that lie before the frame `until`. */
static int give_beats(himae_beats *beats, int32_t until, himae_beat *found) {
    int32_t newest_first[HIMAE_MOST_BEATS];
    int32_t earliest = beats->last_beat + SHORTEST, oldest_held = beats->searched - LAG - 2 * FRAME_RATE;
    if (earliest < oldest_held) earliest = oldest_held;
    int pending = 0, count = 0;
    for (int32_t i = leader_at(beats, beats->searched - 1).beat; i >= earliest; i = frame_at(beats, i)->previous)
        if (i < until) newest_first[pending++] = i;
    while (pending) {
        int32_t index = newest_first[--pending];
        const himae_frame *frame = frame_at(beats, index);
        int has_pulse = frame->has_rate > 0 || frame->scored > 0;
        if (has_pulse) found[count++] = describe(beats, index);
    }
    return count;
}

static int search_until(himae_beats *beats, int32_t until, himae_beat *found) {
    int count = 0;
    while (beats->searched < until) {
        search(beats, beats->searched++);
        if (beats->searched % FRAME_RATE == 0) count += give_beats(beats, beats->searched - LAG, found + count);
    }
    return count;
}

int himae_beats_finish(himae_beats *beats, himae_beat *found) {
    if (!beats->covered) return 0;
    int count = search_until(beats, beats->covered, found);
    count += give_beats(beats, beats->covered, found + count);
    beats->covered = beats->searched = 0;
    return count;
}

int himae_beats_add(himae_beats *beats, double begin_s, double end_s, const float *frames, const float *wave,
                    int noisy, float bpm, himae_beat *found) {
    double begin = (begin_s - beats->origin_s) * FRAME_RATE, length = (end_s - begin_s) * FRAME_RATE;
    if (!(magnitude(length - HIMAE_FRAMES) <= HIMAE_FRAMES / 10)) return 0; /* the ring would not hold it */

    int continues = beats->covered && begin >= beats->searched - 0.5 && begin < beats->covered + 0.5;
    int count;
    if (continues && begin < MOST_FRAMES) {
        count = search_until(beats, nearest(begin), found);
    } else {
        count = himae_beats_finish(beats, found);
        beats->origin_s = begin_s;
        /* The new track may touch the old one, whose last beat must not be given again. */
        float last_beat = beats->last_beat_s > 0 ? (float)(beats->last_beat_s - begin_s) * FRAME_RATE : -SHORTEST;
        beats->last_beat = nearest(clamp(last_beat, -SHORTEST, HIMAE_FRAMES));
        beats->last_trusted = 0;
    }
    vote(beats, begin_s, end_s, frames, wave, noisy, bpm);
    return count;
}
