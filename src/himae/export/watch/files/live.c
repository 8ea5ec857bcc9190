/* The public monitor: it joins the steps that Stream runs, in monitor.h, to the engine. */
#include "model.h"
#include "monitor.h"

enum { RING_SLOTS = MOST_RATE * (HIMAE_WINDOW_SECONDS + HIMAE_PATIENCE_SECONDS + 1) };
enum { RUNNING, FINISHING, FINISHED };

/* What a himae_monitor's bytes hold. */
typedef struct __attribute__((may_alias)) {
    uint32_t checksum; /* of all the bytes after it; only a saved copy has it */
    uint32_t version, model_fingerprint;
    int32_t rate, systole, phase;
    himae_cutter cutter;
    himae_tracker tracker;
    himae_slot ring[RING_SLOTS];
    double raw[MOST_SAMPLES]; /* the window in hand, kept off the stack */
} monitor_state;

#define SAME(ours, theirs) ((int)(ours) == (int)(theirs))
_Static_assert(sizeof(monitor_state) <= sizeof(himae_monitor), "raise MONITOR_BYTES");
_Static_assert(SAME(HIMAE_REPORT_BEATS, HIMAE_MOST_BEATS), "a report holds an update's beats");
_Static_assert(SAME(HIMAE_BEAT_PVC, HIMAE_PVC) && SAME(HIMAE_BEAT_PAC, HIMAE_PAC), "the kinds agree");
_Static_assert(SAME(HIMAE_AF_STARTED, HIMAE_EPISODE_STARTED) && SAME(HIMAE_AF_ENDED, HIMAE_EPISODE_ENDED), "events");

/* NULL unless the monitor was started or restored by this library. */
static monitor_state *state_of(himae_monitor *monitor) {
    monitor_state *state = (monitor_state *)monitor;
    return state && state->version == STATE_VERSION ? state : 0;
}

static int belongs_to(const monitor_state *state, const void *model) {
    return state && himae_can_screen(model, state->rate, state->systole) &&
           state->model_fingerprint == ((const model_header *)model)->fingerprint;
}

int himae_monitor_start(himae_monitor *monitor, const void *model, int rate, int systole, int beats) {
    const model_header *header = model;
    if (!monitor || !himae_can_screen(model, rate, systole)) return HIMAE_BAD_ARGUMENT;
    if (beats && !header->has_pulse) return HIMAE_BAD_ARGUMENT;

    __builtin_memset(monitor, 0, sizeof *monitor);
    monitor_state *state = (monitor_state *)monitor;
    state->version = STATE_VERSION;
    state->model_fingerprint = header->fingerprint;
    state->rate = rate;
    state->systole = systole;
    himae_cutter_init(&state->cutter, rate, HIMAE_WINDOW_SECONDS);
    himae_tracker_init(&state->tracker, HIMAE_WINDOW_SECONDS, header->af_threshold, beats != 0);
    return HIMAE_OK;
}

/* A plain cast would call the compiler's own library on 32-bit ARM. */
static double as_double(int64_t value) { return (int32_t)(value >> 32) * 0x1p32 + (uint32_t)value; }

/* Whether any step is within a quarter of the period. None is if the unit or the rate is another. */
static int suit_the_rate(const int64_t *timestamps_ms, int count, int rate) {
    for (int i = 1; i < count; i++) {
        double periods = (as_double(timestamps_ms[i]) - as_double(timestamps_ms[i - 1])) * rate / 1000;
        if (periods > 0.75 && periods < 1.25) return 1;
    }
    return count < 3;
}

int himae_monitor_push(himae_monitor *monitor, const int32_t *counts, const int64_t *timestamps_ms,
                       const int32_t *statuses, int count) {
    monitor_state *state = state_of(monitor);
    if (!state || state->phase != RUNNING || !counts || !timestamps_ms || count < 0) return HIMAE_BAD_ARGUMENT;
    int is_first_packet = state->cutter.slots == 0;
    if (is_first_packet && !suit_the_rate(timestamps_ms, count, state->rate)) return HIMAE_BAD_ARGUMENT;

    int taken = 0;
    for (; taken < count; taken++) {
        double sample = (double)state->systole * counts[taken], timestamp_ms = as_double(timestamps_ms[taken]);
        const int32_t *status = statuses ? &statuses[taken] : 0;
        if (!himae_cutter_push(&state->cutter, state->ring, &sample, &timestamp_ms, status, 1)) break;
    }
    return taken;
}

static void track_window(monitor_state *state, const model_header *model, const himae_span *span,
                         himae_result *result, himae_update *update) {
    himae_outputs outputs;
    outputs.status = HIMAE_GAP;
    if (span->whole) himae_judge(model, state->raw, state->rate, &outputs);
    himae_fill_result(model, &outputs, result);

    himae_evidence evidence = {.status = outputs.status, .af = __builtin_nanf("")};
    if (model->af_output >= 0) evidence.af = result->scores[model->af_output];
    if (model->has_pulse) {
        evidence.heart_rate_logits = outputs.heart_rate_logits;
        evidence.frames = (const float *)outputs.frames;
        evidence.wave = outputs.wave;
    }
    himae_tracker_add(&state->tracker, span, &evidence, update);
}

/* Returns whether there is anything to report. */
static int fill_report(const monitor_state *state, const himae_update *update, himae_report *report) {
    report->origin_ms = state->cutter.origin_ms;
    report->heart_rate = update->heart_rate;
    report->heart_rate_sd = update->heart_rate_sd;
    report->af_episode = update->af_episode;
    report->af_event = update->event;
    report->episode_start_s = update->episode.start_s;
    report->episode_end_s = update->episode.end_s;
    report->episode_scored_s = update->episode.scored_s;
    report->beat_count = update->beat_count;
    for (int i = 0; i < update->beat_count; i++) {
        const himae_beat *beat = &update->beats[i];
        report->beats[i] =
            (himae_reported_beat){beat->time_s, beat->interval_ms, beat->confidence, beat->kind, beat->scored};
    }
    return report->has_window || report->af_event || report->beat_count;
}

int himae_monitor_next(himae_monitor *monitor, const void *model, himae_report *report) {
    monitor_state *state = state_of(monitor);
    if (!report || !belongs_to(state, model)) return HIMAE_BAD_ARGUMENT;
    if (state->phase == FINISHED) return 0;

    himae_span span;
    himae_update update;
    while (himae_cutter_next(&state->cutter, state->ring, state->phase == FINISHING, &span, state->raw)) {
        if (!himae_tracker_wants(&state->tracker, &span)) continue;
        track_window(state, model, &span, &report->window, &update);
        report->has_window = span.is_row;
        report->start_s = span.start_s;
        if (fill_report(state, &update, report)) return 1;
    }
    if (state->phase == RUNNING) return 0;

    state->phase = FINISHED;
    himae_tracker_finish(&state->tracker, &update);
    report->has_window = 0;
    return fill_report(state, &update, report);
}

void himae_monitor_finish(himae_monitor *monitor) {
    monitor_state *state = state_of(monitor);
    if (state && state->phase == RUNNING) state->phase = FINISHING;
}

/* FNV-1a, so that a file that was cut short or half rewritten is never taken for a state. */
static uint32_t checksum(const himae_monitor *monitor) {
    const unsigned char *bytes = (const unsigned char *)monitor;
    uint32_t hash = 2166136261u;
    for (size_t i = sizeof hash; i < sizeof *monitor; i++) hash = (hash ^ bytes[i]) * 16777619u;
    return hash;
}

void himae_monitor_save(const himae_monitor *monitor, himae_monitor *saved) {
    if (saved != monitor) __builtin_memcpy(saved, monitor, sizeof *saved);
    ((monitor_state *)saved)->checksum = checksum(saved);
}

int himae_monitor_restore(himae_monitor *monitor, const void *model, const himae_monitor *saved) {
    const monitor_state *now = state_of(monitor), *then = state_of((himae_monitor *)saved);
    if (!belongs_to(now, model) || !belongs_to(then, model) || then->checksum != checksum(saved)) return 0;
    int same_settings = then->rate == now->rate && then->systole == now->systole &&
                        then->tracker.finds_beats == now->tracker.finds_beats;
    if (!same_settings || then->phase != RUNNING) return 0;
    if (saved != monitor) __builtin_memcpy(monitor, saved, sizeof *monitor);
    return 1;
}
