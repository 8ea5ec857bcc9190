/* Beats. Windows vote on one track of frames, so a beat at an edge is neither lost nor doubled. A search then
 * finds the best path of beats through the votes: on a clear pulse the votes decide, and under motion the
 * tracked heart rate fills in. Last, each beat is timed between the frames, by its votes and its upstroke. */
#include "maths.h"
#include "monitor.h"

enum {
    FRAME_RATE = HIMAE_FRAME_RATE,
    WAVE = HIMAE_FRAMES * HIMAE_WAVE_PER_FRAME,
    NONE = -1,
    SHORTEST = 6,                      /* frames between beats: 250 bpm */
    VOTES_REACH = 3,                   /* frames on either side that a beat's votes spread over */
    LAG = 3 * FRAME_RATE,              /* the search is this far ahead of the beats that it gives */
    LONGEST = 5 * FRAME_RATE,          /* interval that the ring still holds */
    MOST_FRAMES = 1 << 30,             /* 497 days, after which the count starts again */
};

static const float EDGE_FRAMES = 50; /* over which a window's vote fades in and out */

/* A path scores each beat's log odds, and a bonus for each interval that suits the heart rate. The bonus is small
 * where the signal is clean, so that an irregular rhythm is never made regular. */
static const float CLEAN_BONUS = 1.7f;
static const float NOISY_BONUS = 5.5f;
static const float RHYTHM_WIDTH = 0.25f;
static const float EARLY_SHARE = 0.7f; /* of the usual interval */
static const float EARLY_PENALTY = 1.0f;

static const float CLEAN_IF_SCORED = 0.5f; /* the logit that a trusted beat needs */
static const float CLEAN_IF_NOISY = 2.0f;
static const float TRUSTED_CONFIDENCE = 0.5f;
static const float PVC_MARGIN = 0.3f; /* a logit over that of a normal beat */

/* The upstroke is exact on a clean pulse, and the votes are steadier in noise. A beat's time lies between them. */
static const float UPSTROKE_SHARE = 0.2f;
enum {
    UPSTROKE_REACH = 5, /* samples of the wave, from the centre of the votes */
    SLOPE_REACH = 7,    /* samples on either side */
};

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

static float logit_at(const float *frames, int output, float position) {
    return between(frames + output, HIMAE_FRAME_OUTPUTS, position);
}

/* ---- Voting ---- */

static void vote(himae_beats *beats, double begin_s, double end_s, const float *frames, const float *wave,
                 int noisy, float bpm) {
    double begin = (begin_s - beats->origin_s) * FRAME_RATE;
    float step = (float)(HIMAE_FRAMES / (FRAME_RATE * (end_s - begin_s)));
    int32_t first = nearest(begin), count = nearest((end_s - begin_s) * FRAME_RATE);
    float offset = (float)(first - begin);
    const float *earlier = wave - SLOPE_REACH, *later = wave + SLOPE_REACH;
    float last_sample = WAVE - SLOPE_REACH - 1.001f;
    for (; beats->covered < first + count; beats->covered++) *frame_at(beats, beats->covered) = (himae_frame){0};

    for (int i = 0; i < count; i++) {
        himae_frame *frame = frame_at(beats, first + i);
        float position = ((float)i + offset) * step; /* among the window's own frames */
        float inside = clamp(position, 0, HIMAE_FRAMES - 1.001f);
        float weight = smaller((smaller(inside, HIMAE_FRAMES - 1 - inside) + 1) / EDGE_FRAMES, 1);
        frame->weight += weight;
        frame->beat += weight * sigmoid(logit_at(frames, HIMAE_FRAME_BEAT, inside));
        frame->pvc += weight * logit_at(frames, HIMAE_FRAME_PVC, inside);
        frame->pac += weight * logit_at(frames, HIMAE_FRAME_PAC, inside);
        frame->clean += weight * logit_at(frames, HIMAE_FRAME_CLEAN, inside);
        frame->scored += noisy ? 0 : weight;
        frame->has_rate += is_number(bpm) ? weight : 0;
        frame->bpm += is_number(bpm) ? weight * bpm : 0;
        for (int j = 0; j < HIMAE_WAVE_PER_FRAME; j++) {
            float sample = clamp(position * HIMAE_WAVE_PER_FRAME + (float)j * step, SLOPE_REACH, last_sample);
            frame->slope[j] += weight * (between(later, 1, sample) - between(earlier, 1, sample));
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
static path best_before(himae_beats *beats, int32_t index, float period, float bonus) {
    path best = leader_at(beats, index - SHORTEST);
    best.score -= EARLY_PENALTY;
    best = better(best, leader_at(beats, index - nearest(larger(EARLY_SHARE * period, SHORTEST))));
    float width = RHYTHM_WIDTH * period;
    for (int interval = nearest(larger(period - width, SHORTEST)); interval < period + width; interval++) {
        if (interval > index) break;
        float misfit = ((float)interval - period) / width;
        double score = frame_at(beats, index - interval)->path_score + bonus * (1 - misfit * misfit);
        best = better(best, (path){score, index - interval});
    }
    return best;
}

static void search(himae_beats *beats, int32_t index) {
    himae_frame *frame = frame_at(beats, index);
    path before = leader_at(beats, index - SHORTEST);
    if (frame->has_rate > 0) {
        float bonus = NOISY_BONUS + (CLEAN_BONUS - NOISY_BONUS) * sigmoid(frame->clean / frame->weight);
        before = best_before(beats, index, 60 * FRAME_RATE * frame->has_rate / frame->bpm, bonus);
    }
    frame->previous = before.beat;
    frame->path_score = before.score + logit(beat_probability(frame));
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

/* In frames from `index`. */
static float centre_of_votes(himae_beats *beats, int32_t index) {
    float total = 0, moment = 0;
    for (int i = -VOTES_REACH; i <= VOTES_REACH; i++) {
        if (index + i < 0 || index + i >= beats->covered) continue;
        float probability = beat_probability(frame_at(beats, index + i));
        total += probability;
        moment += probability * (float)i;
    }
    return moment / total;
}

/* Near `centre` and, like it, in frames from `index`. NaN if there is none, as after a beat that ejects nothing. */
static float steepest_upstroke(himae_beats *beats, int32_t index, float centre) {
    int first = nearest(centre * HIMAE_WAVE_PER_FRAME - UPSTROKE_REACH), last = first + 2 * UPSTROKE_REACH;
    if (index * (double)HIMAE_WAVE_PER_FRAME + first < 0) return NOT_A_NUMBER;
    if (last >= (beats->covered - index) * HIMAE_WAVE_PER_FRAME) return NOT_A_NUMBER;
    int steepest = first;
    for (int i = first; i <= last; i++)
        if (slope_at(beats, index, i) > slope_at(beats, index, steepest)) steepest = i;
    float peak = slope_at(beats, index, steepest);
    if (peak <= 0 || steepest == first || steepest == last) return NOT_A_NUMBER;
    float shift = vertex(slope_at(beats, index, steepest - 1), peak, slope_at(beats, index, steepest + 1));
    return ((float)steepest + shift) / HIMAE_WAVE_PER_FRAME;
}

static int kind_of(const himae_frame *frame) {
    float pvc = frame->pvc / frame->weight, pac = frame->pac / frame->weight;
    if (pvc > PVC_MARGIN && pvc > pac) return HIMAE_PVC;
    return pac > 0 ? HIMAE_PAC : HIMAE_NORMAL;
}

static int is_scored(const himae_frame *frame) { return frame->scored >= frame->weight / 2; }

static int is_clean(const himae_frame *frame) {
    return frame->clean > (is_scored(frame) ? CLEAN_IF_SCORED : CLEAN_IF_NOISY) * frame->weight;
}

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
    beat.scored = is_scored(frame);
    beat.kind = beat.scored ? kind_of(frame) : HIMAE_NORMAL;

    float shift = centre_of_votes(beats, index), upstroke = steepest_upstroke(beats, index, shift);
    int trusted = is_number(upstroke) && is_clean(frame) && beat.confidence >= TRUSTED_CONFIDENCE;
    if (trusted) shift += UPSTROKE_SHARE * (upstroke - shift);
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
