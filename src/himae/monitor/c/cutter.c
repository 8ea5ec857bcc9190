/* Packets to windows. Each sample goes to the slot that its timestamp names, so a lost one leaves a hole, a
 * late one fills it, and a repeated one changes nothing. A window is due every half window. */
#include "maths.h"
#include "monitor.h"

#define AWAITED __builtin_inf() /* in a slot whose sample may still come; NaN means that there was no reading */

/* Timestamps jitter, and a sensor's rate is not quite its nominal one. The clock follows both slowly. */
static const double CLOCK_SETTLES_S = 2;
static const double LARGEST_RATE_ERROR = 0.1;
static const double LONGEST_LISTED_GAP_S = 3600; /* the rest of a longer one gets no windows */
static const double LONGEST_SPAN_S = 1e9;

/* The rule for holes is that of files, in himae.signal.windows. */
static const double BRIDGED_SAMPLES = 3, BRIDGED_SECONDS = 0.05, BRIDGED_SHARE = 0.1, LARGEST_SAMPLE = 1e30;

void himae_cutter_init(himae_cutter *cutter, double rate, double seconds) {
    *cutter = (himae_cutter){.rate = rate, .seconds = seconds, .period_s = 1 / rate};
    cutter->origin_ms = cutter->newest_ms = NOT_A_NUMBER;
    cutter->samples = nearest(rate * seconds);
    if (cutter->samples - rate * seconds == 0.5) cutter->samples &= ~1; /* a half goes to the even count */
    cutter->capacity = HIMAE_RING_SLOTS(rate, seconds);
}

/* Where a slot lies in the ring. It must be one of the last `capacity`, or the next. */
static int32_t place(const himae_cutter *cutter, int64_t slot) {
    int32_t index = cutter->head - (int32_t)(cutter->slots - slot);
    return index < 0 ? index + cutter->capacity : index;
}

static double start_of_window(const himae_cutter *cutter) { return cutter->window * cutter->seconds / 2; }

static int covers_window(const himae_cutter *cutter) {
    return start_of_window(cutter) + cutter->seconds <= cutter->next_s + 0.5 * cutter->period_s + 1e-5;
}

static int window_is_due(himae_cutter *cutter, const himae_slot *ring) {
    double earliest_s = start_of_window(cutter) - 0.501 * cutter->period_s;
    while (cutter->first < cutter->slots && ring[place(cutter, cutter->first)].time_s <= earliest_s) cutter->first++;
    int64_t end = cutter->first + cutter->samples;
    if (end > cutter->slots) return 0;
    if (cutter->slots - end >= (int32_t)(HIMAE_PATIENCE_SECONDS * cutter->rate)) return 1;
    if (cutter->arrived < cutter->first) cutter->arrived = cutter->first;
    while (cutter->arrived < end && ring[place(cutter, cutter->arrived)].value != AWAITED) cutter->arrived++;
    return cutter->arrived >= end && covers_window(cutter);
}

static void append(himae_cutter *cutter, himae_slot *ring, double value) {
    ring[cutter->head] = (himae_slot){value, cutter->next_s};
    cutter->head = cutter->head + 1 == cutter->capacity ? 0 : cutter->head + 1;
    cutter->slots++;
    cutter->next_s += cutter->period_s;
}

/* A critically damped loop on the clock's phase and period. */
static void follow_clock(himae_cutter *cutter, double error_s) {
    double gain = 1 / (CLOCK_SETTLES_S * cutter->rate);
    double period_s = cutter->period_s + error_s * gain * gain / 4;
    if (magnitude(period_s * cutter->rate - 1) < LARGEST_RATE_ERROR) cutter->period_s = period_s;
    cutter->next_s += error_s * gain;
}

static void take_late(himae_cutter *cutter, himae_slot *ring, double value, double time_s) {
    double behind = (cutter->next_s - time_s) / cutter->period_s;
    if (behind >= cutter->capacity - 1 || nearest(behind) > cutter->slots) {
        cutter->stale++;
        return;
    }
    himae_slot *slot = &ring[place(cutter, cutter->slots - (behind < 1 ? 1 : nearest(behind)))];
    if (slot->value == AWAITED) slot->value = value;
}

static void skip_to(himae_cutter *cutter, double time_s) {
    cutter->next_s = time_s;
    cutter->window = 2 * (nearest(time_s / cutter->seconds) + 1);
    cutter->first = cutter->slots;
}

/* Both the smoothed clock and the newest timestamp must say so: the first may lag, and the second jitters. */
static int follows_a_hole(const himae_cutter *cutter, double stamp_ms, double time_s) {
    double steps_from_newest = (stamp_ms - cutter->newest_ms) / 1000 / cutter->period_s - cutter->lost;
    return time_s - cutter->next_s > cutter->period_s / 2 && steps_from_newest > 1.5;
}

/* Whether the sample was dealt with. If not, one lost sample before it was. */
static int take_stamped(himae_cutter *cutter, himae_slot *ring, double value, double stamp_ms) {
    int clock_was_set_back = cutter->stale > HIMAE_PATIENCE_SECONDS * cutter->rate;
    if (!is_number(cutter->origin_ms) || clock_was_set_back) {
        cutter->origin_ms = stamp_ms - 1000 * cutter->next_s;
        cutter->newest_ms = NOT_A_NUMBER;
    }
    double time_s = (stamp_ms - cutter->origin_ms) / 1000;
    if (!(magnitude(time_s) < LONGEST_SPAN_S)) {
        cutter->stale++;
        return 1;
    }
    if (stamp_ms <= cutter->newest_ms) {
        take_late(cutter, ring, value, time_s);
        return 1;
    }
    if (cutter->lost > LONGEST_LISTED_GAP_S * cutter->rate) skip_to(cutter, time_s);
    if (follows_a_hole(cutter, stamp_ms, time_s)) {
        append(cutter, ring, AWAITED);
        cutter->lost++;
        return 0;
    }
    follow_clock(cutter, time_s - cutter->next_s);
    append(cutter, ring, value);
    cutter->newest_ms = stamp_ms;
    cutter->lost = cutter->stale = 0;
    return 1;
}

int himae_cutter_push(himae_cutter *cutter, himae_slot *ring, const double *samples, const double *timestamps_ms,
                      const int32_t *statuses, int count) {
    int taken = 0;
    while (taken < count && !window_is_due(cutter, ring)) {
        int is_reading = magnitude(samples[taken]) < LARGEST_SAMPLE && !(statuses && statuses[taken] < 0);
        double value = is_reading ? samples[taken] : NOT_A_NUMBER;
        if (timestamps_ms) {
            taken += take_stamped(cutter, ring, value, timestamps_ms[taken]);
        } else {
            append(cutter, ring, value);
            taken++;
        }
    }
    return taken;
}

/* Fill short holes with straight lines, or level ones at the window's ends. Returns whether all were short. */
static int bridge(double *raw, int samples, double rate) {
    int missing = 0;
    for (int start = 0, end; start < samples; start = end + 1) {
        for (end = start; end < samples && !(magnitude(raw[end]) < LARGEST_SAMPLE);) end++;
        int length = end - start;
        if (!length) continue;
        missing += length;
        if (missing > BRIDGED_SHARE * samples) return 0;
        if (length > BRIDGED_SAMPLES && length > BRIDGED_SECONDS * rate) return 0;
        double before = raw[start > 0 ? start - 1 : end], after = raw[end < samples ? end : start - 1];
        for (int i = 0; i < length; i++) raw[start + i] = before + (after - before) * (i + 1) / (length + 1);
    }
    return 1;
}

int himae_cutter_next(himae_cutter *cutter, const himae_slot *ring, int final, himae_span *span, double *raw) {
    int due = window_is_due(cutter, ring);
    if (!due && !(final && covers_window(cutter) && cutter->slots >= cutter->samples)) return 0;
    int64_t first = cutter->first;
    if (first + cutter->samples > cutter->slots) first = cutter->slots - cutter->samples; /* the very last window */

    for (int i = 0; i < cutter->samples; i++) raw[i] = ring[place(cutter, first + i)].value;
    double begin_s = ring[place(cutter, first)].time_s;
    double last_s = ring[place(cutter, first + cutter->samples - 1)].time_s;
    span->start_s = start_of_window(cutter);
    span->begin_s = begin_s;
    span->end_s = last_s + (last_s - begin_s) / (cutter->samples - 1);
    span->is_row = cutter->window % 2 == 0;
    int keeps_the_rate = magnitude((span->end_s - begin_s) / cutter->seconds - 1) <= LARGEST_RATE_ERROR;
    span->whole = keeps_the_rate && bridge(raw, cutter->samples, cutter->samples / cutter->seconds);
    cutter->window++;
    return 1;
}
