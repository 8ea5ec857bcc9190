/* Heart rate, episodes and beats from the past alone, for Stream and the watch. */
#include "maths.h"
#include "monitor.h"

void himae_tracker_init(himae_tracker *tracker, float seconds, float af_threshold, int finds_beats) {
    __builtin_memset(tracker, 0, sizeof *tracker);
    tracker->finds_beats = finds_beats;
    himae_episodes_init(&tracker->episodes, seconds, af_threshold);
}

int himae_tracker_wants(const himae_tracker *tracker, const himae_span *span) {
    return span->is_row || (span->whole && (tracker->finds_beats || tracker->wants_halfway));
}

static void report_episode(const himae_tracker *tracker, int event, himae_update *update) {
    update->event = event;
    update->episode = tracker->episodes.episode;
    update->af_episode = tracker->episodes.in_episode;
    for (int i = 0; i < update->beat_count; i++) {
        himae_beat *beat = &update->beats[i];
        int before_end = update->af_episode || beat->time_s < update->episode.end_s;
        int in_af = beat->time_s >= update->episode.start_s && before_end;
        if (in_af && beat->kind == HIMAE_PAC) beat->kind = HIMAE_NORMAL; /* fibrillating atria have no early beat */
    }
}

static himae_rate track_rate(himae_tracker *tracker, const himae_span *span, const himae_evidence *evidence) {
    float seconds = tracker->episodes.seconds;
    int has_frames = seconds * HIMAE_FRAME_RATE == HIMAE_FRAMES;
    himae_rate_evidence of_rate;
    himae_weigh_rates(evidence->heart_rate_logits, has_frames ? evidence->frames : 0, has_frames ? evidence->wave : 0,
                      evidence->status == HIMAE_STATUS_NOISY, &of_rate);

    himae_belief belief = tracker->belief;
    himae_belief_move(&belief, span->start_s, of_rate.calm);
    himae_belief_observe(&belief, &of_rate);
    if (span->is_row || tracker->wants_halfway) tracker->belief = belief; /* the same with and without beats */
    if (span->is_row) tracker->wants_halfway = of_rate.wants_halfway;
    return himae_belief_rate(&belief, &of_rate, (float)(span->end_s - span->begin_s) / seconds);
}

void himae_tracker_add(himae_tracker *tracker, const himae_span *span, const himae_evidence *evidence,
                       himae_update *update) {
    int noisy = evidence->status == HIMAE_STATUS_NOISY, scored = evidence->status == HIMAE_STATUS_OK;
    int has_pulse_outputs = (noisy || scored) && evidence->heart_rate_logits;

    if (span->is_row) tracker->wants_halfway = 0;
    himae_rate rate = {NOT_A_NUMBER, NOT_A_NUMBER};
    if (has_pulse_outputs) rate = track_rate(tracker, span, evidence);
    update->heart_rate = rate.bpm;
    update->heart_rate_sd = rate.sd;

    update->beat_count = 0;
    if (tracker->finds_beats && has_pulse_outputs)
        update->beat_count = himae_beats_add(&tracker->beats, span->begin_s, span->end_s, evidence->frames,
                                             evidence->wave, noisy, rate.bpm, update->beats);
    else if (span->is_row)
        update->beat_count = himae_beats_finish(&tracker->beats, update->beats);

    int event = HIMAE_NO_EVENT;
    if (span->is_row) {
        if (scored && is_number(evidence->af))
            event = himae_episodes_add(&tracker->episodes, span->start_s, evidence->af);
        else
            event = himae_episodes_wait(&tracker->episodes, span->start_s + tracker->episodes.seconds);
    }
    report_episode(tracker, event, update);
}

void himae_tracker_finish(himae_tracker *tracker, himae_update *update) {
    update->heart_rate = update->heart_rate_sd = NOT_A_NUMBER;
    update->beat_count = himae_beats_finish(&tracker->beats, update->beats);
    report_episode(tracker, himae_episodes_finish(&tracker->episodes), update);
}
