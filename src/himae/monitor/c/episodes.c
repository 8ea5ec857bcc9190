/* AF episodes. The evidence of each scored window moves a level between 0 (certainly not AF) and CERTAIN.
 *
 * When the level reaches a bound, every window since it last touched one gets that bound's rhythm. No later
 * window changes that, so a stream finds the episodes of its file, only a little later. */
#include "maths.h"
#include "monitor.h"

/* The evidence of 10 s is the score's logit above the threshold's, clipped so that it takes 30 s to begin an
 * episode. It takes longer to end one, since AF has stretches that happen to look regular. */
static const float MOST_FOR = 3.0f;
static const float MOST_AGAINST = 4.0f;
static const float MOST_AGAINST_AN_EPISODE = 1.0f;
static const float CERTAIN = 7.0f;
static const float LENIENCE = 0.5f; /* logits below the threshold that are neutral: it is set for a lone window */
static const float FIRST_LEVEL = 0.9f;

/* Evidence for a new episode fades while nothing is scored, and an episode ends if that lasts too long. */
static const float FADING_PER_S = 0.02f;
static const float LONGEST_SILENCE_S = 600;
static const float LONGEST_SPLIT_S = 50;

static void start_afresh(himae_episodes *episodes) {
    episodes->level = FIRST_LEVEL;
    episodes->undecided.scored_s = 0;
    episodes->in_episode = 0;
}

void himae_episodes_init(himae_episodes *episodes, float seconds, float threshold) {
    *episodes = (himae_episodes){.seconds = seconds, .threshold_logit = logit(threshold)};
    episodes->undecided.end_s = NOT_A_NUMBER;
    start_afresh(episodes);
}

static int settle_as_af(himae_episodes *episodes) {
    int event = episodes->in_episode ? HIMAE_NO_EVENT : HIMAE_EPISODE_STARTED;
    if (event) episodes->episode = (himae_episode){.start_s = episodes->undecided.start_s};
    episodes->episode.end_s = episodes->undecided.end_s;
    episodes->episode.scored_s += episodes->undecided.scored_s;
    episodes->undecided.scored_s = 0;
    episodes->level = CERTAIN;
    episodes->in_episode = 1;
    return event;
}

static int settle_as_other(himae_episodes *episodes) {
    int event = episodes->in_episode ? HIMAE_EPISODE_ENDED : HIMAE_NO_EVENT;
    episodes->undecided.scored_s = 0;
    episodes->level = 0;
    episodes->in_episode = 0;
    return event;
}

/* AF that is first seen after a short silence began somewhere in it: in the middle, to a whole window. */
static float lead(const himae_episodes *episodes, float silence_s) {
    if (!(silence_s <= LONGEST_SPLIT_S)) return 0;
    return episodes->seconds * (float)(int)(silence_s / episodes->seconds / 2 + 0.01f);
}

int himae_episodes_add(himae_episodes *episodes, double start_s, float score) {
    float silence_s = (float)(start_s - episodes->undecided.end_s);
    if (!episodes->in_episode && episodes->undecided.scored_s > 0) {
        episodes->level -= FADING_PER_S * silence_s;
        if (episodes->level <= 0) settle_as_other(episodes);
    }
    if (episodes->undecided.scored_s == 0) episodes->undecided.start_s = start_s - lead(episodes, silence_s);
    episodes->undecided.end_s = start_s + episodes->seconds;
    episodes->undecided.scored_s += episodes->seconds;

    float most_against = episodes->in_episode ? MOST_AGAINST_AN_EPISODE : MOST_AGAINST;
    float evidence = clamp(logit(score) - episodes->threshold_logit + LENIENCE, -most_against, MOST_FOR);
    episodes->level += evidence * episodes->seconds / 10;
    if (episodes->level >= CERTAIN) return settle_as_af(episodes);
    if (episodes->level <= 0) return settle_as_other(episodes);
    return HIMAE_NO_EVENT;
}

int himae_episodes_wait(himae_episodes *episodes, double now_s) {
    return now_s - episodes->undecided.end_s > LONGEST_SILENCE_S ? himae_episodes_finish(episodes) : HIMAE_NO_EVENT;
}

int himae_episodes_finish(himae_episodes *episodes) {
    int event = episodes->in_episode ? HIMAE_EPISODE_ENDED : HIMAE_NO_EVENT;
    if (episodes->in_episode && episodes->level > CERTAIN / 2) settle_as_af(episodes);
    start_afresh(episodes);
    return event;
}
