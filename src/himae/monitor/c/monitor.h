/* What spans windows: packets to windows, and the network's outputs to heart rate, AF episodes and beats.
 *
 * Freestanding C, shared by files, Stream and the watch. Nothing is allocated. Each state is a struct without
 * pointers, so a copy of its bytes saves it. Times are seconds from the first sample. */
#ifndef HIMAE_MONITOR_H
#define HIMAE_MONITOR_H

#include <stdint.h>

/* The desktop library exports these steps. A program that links them in keeps them to itself. */
#if defined(HIMAE_MONITOR_LIBRARY) && defined(_WIN32)
#define HIMAE_STEP __declspec(dllexport)
#else
#define HIMAE_STEP
#endif

/* The network's outputs for a window: logits over heart rate, frames of logits, and the conditioned wave. */
#define HIMAE_BINS 64
#define HIMAE_FRAMES 250
#define HIMAE_FRAME_RATE 25
#define HIMAE_WAVE_PER_FRAME 4
enum { HIMAE_FRAME_BEAT, HIMAE_FRAME_PVC, HIMAE_FRAME_PAC, HIMAE_FRAME_CLEAN, HIMAE_FRAME_OUTPUTS };

/* ---- Heart rate: a hidden Markov model over the network's bins ---- */

typedef struct {
    float bpm, sd; /* NaN where too unsure */
} himae_rate;

typedef struct {
    float likelihood[2][HIMAE_BINS]; /* for each hidden state */
    float calm;                      /* from 0 under motion to 1 */
    float sighting_s;                /* how much it takes off a belief's `unseen_s` */
    int32_t has_trace;               /* of a pulse */
    int32_t wants_halfway;           /* whether a window halfway to the next would help */
} himae_rate_evidence;

typedef struct {
    double time_s;
    float calm;                       /* of the window at that time */
    float unseen_s;                   /* for how long no pulse has been plain */
    float probability[2][HIMAE_BINS]; /* all 0 before the first window */
} himae_belief;

/* What one window says of the rate. `frames` and `wave` may be NULL. */
void himae_weigh_rates(const float *logits, const float *frames, const float *wave, int noisy,
                       himae_rate_evidence *evidence);
/* Carry a belief to the time of another window, earlier or later. */
void himae_belief_move(himae_belief *belief, double time_s, float calm);
void himae_belief_observe(himae_belief *belief, const himae_rate_evidence *evidence);
/* Take in an independent belief about the same time. */
void himae_belief_join(himae_belief *belief, const himae_belief *other);
/* The rate of a window that really lasted `stretch` times its nominal length. */
himae_rate himae_belief_rate(const himae_belief *belief, const himae_rate_evidence *evidence, float stretch);

/* ---- AF episodes: a two-state filter that settles the rhythm as the windows arrive ---- */

enum { HIMAE_NO_EVENT, HIMAE_EPISODE_STARTED, HIMAE_EPISODE_ENDED };

typedef struct {
    double start_s, end_s, scored_s;
} himae_episode;

typedef struct {
    himae_episode episode;   /* the present one, as far as it is certain; else the last one */
    himae_episode undecided; /* the windows since the rhythm was last certain */
    float seconds, threshold_logit, level;
    int32_t in_episode;
} himae_episodes;

void himae_episodes_init(himae_episodes *episodes, float seconds, float threshold);
/* Each of these returns an event, which is about `episodes->episode`. */
int himae_episodes_add(himae_episodes *episodes, double start_s, float score);
int himae_episodes_wait(himae_episodes *episodes, double now_s);
int himae_episodes_finish(himae_episodes *episodes);

/* ---- Beats: overlapping windows vote, and the best path through the votes is kept ---- */

#define HIMAE_FRAME_RING 512
#define HIMAE_MOST_BEATS 96 /* from one call */

enum { HIMAE_NORMAL, HIMAE_PVC, HIMAE_PAC };

typedef struct {
    double time_s;
    float interval_ms; /* NaN unless this beat and the one before are trusted */
    float confidence;
    int32_t kind;
    int32_t scored; /* whether the signal was good enough to tell the kind */
} himae_beat;

typedef struct {
    float weight; /* of the windows that cover this frame; the fields below it are weighted sums */
    float beat, pvc, pac, clean, scored, has_rate, bpm;
    float slope[HIMAE_WAVE_PER_FRAME];
    double path_score;        /* of the best path that ends with a beat here */
    double leader_score;      /* of the best path that ends here or earlier */
    int32_t previous, leader; /* the beat before on the first of those, and the last beat of the second */
} himae_frame;

typedef struct {
    double origin_s, last_beat_s;
    int32_t covered, searched; /* frames that have votes, and those that the search has passed */
    int32_t last_beat, last_trusted;
    himae_frame ring[HIMAE_FRAME_RING];
} himae_beats; /* starts as zeros */

/* Each returns how many beats it wrote to `found`. Windows come in the order of their beginnings. */
int himae_beats_add(himae_beats *beats, double begin_s, double end_s, const float *frames, const float *wave,
                    int noisy, float bpm, himae_beat *found);
HIMAE_STEP int himae_beats_finish(himae_beats *beats, himae_beat *found);

/* ---- Packets to windows ---- */

#define HIMAE_PATIENCE_SECONDS 25 /* for late samples: two of a sleeping watch's batches */
#define HIMAE_RING_SLOTS(rate, seconds) ((int)((rate) * ((seconds) + HIMAE_PATIENCE_SECONDS + 1)))

typedef struct {
    double value, time_s;
} himae_slot;

typedef struct {
    double start_s;        /* a multiple of half a window */
    double begin_s, end_s; /* when its first sample was taken, and the one after its last */
    int32_t is_row;        /* whether it starts at a multiple of a whole window */
    int32_t whole;         /* 0 if samples are missing that could not be bridged, or came at another rate */
} himae_span;

typedef struct {
    double rate, seconds;
    double origin_ms, newest_ms; /* the timestamps of time 0 and of the newest sample */
    double next_s, period_s;     /* the smoothed clock: when the next slot is due, and the step after it */
    int64_t slots;               /* how many have passed */
    int64_t first, arrived;      /* the next window's first slot, and the first from there that is awaited */
    int32_t samples, capacity;   /* in a window, and in the ring */
    int32_t head, window;        /* where the next slot lies in the ring, and how many half windows have passed */
    int32_t lost, stale;         /* how many samples in a row were lost, or came too late */
} himae_cutter;

/* The caller keeps a ring of HIMAE_RING_SLOTS(rate, seconds) beside the cutter. */
HIMAE_STEP void himae_cutter_init(himae_cutter *cutter, double rate, double seconds);
/* Returns how many samples it took: fewer than `count` when a window is due, which must be fetched first.
 * Timestamps and statuses may be NULL. A negative status means that there was no reading. */
HIMAE_STEP int himae_cutter_push(himae_cutter *cutter, himae_slot *ring, const double *samples,
                                 const double *timestamps_ms, const int32_t *statuses, int count);
/* Whether a window was due. If so, `raw` gets its `cutter->samples`. With `final`, nothing more is awaited. */
HIMAE_STEP int himae_cutter_next(himae_cutter *cutter, const himae_slot *ring, int final, himae_span *span,
                                 double *raw);

/* ---- The three filters together, on the past alone ---- */

enum { HIMAE_STATUS_OK = 0, HIMAE_STATUS_NOISY = 4 }; /* any other status means that the network did not run */

typedef struct {
    int32_t status;
    float af;                                      /* NaN without that head */
    const float *heart_rate_logits, *frames, *wave; /* NULL without a pulse head */
} himae_evidence;

typedef struct {
    float heart_rate, heart_rate_sd;
    int32_t af_episode, event;
    himae_episode episode; /* the one that the event is about */
    int32_t beat_count;
    himae_beat beats[HIMAE_MOST_BEATS];
} himae_update;

typedef struct {
    int32_t finds_beats, wants_halfway;
    himae_belief belief;
    himae_episodes episodes;
    himae_beats beats;
} himae_tracker;

HIMAE_STEP void himae_tracker_init(himae_tracker *tracker, float seconds, float af_threshold, int finds_beats);
/* Whether this window is worth running the network for. */
HIMAE_STEP int himae_tracker_wants(const himae_tracker *tracker, const himae_span *span);
HIMAE_STEP void himae_tracker_add(himae_tracker *tracker, const himae_span *span, const himae_evidence *evidence,
                                  himae_update *update);
HIMAE_STEP void himae_tracker_finish(himae_tracker *tracker, himae_update *update);

#endif
