/* The native methods of org.himae. They pass direct buffers only, so they need one JNI function and no jni.h: the JNI
 * specification fixes its place in the function table. */
#include "himae.h"

enum { GET_DIRECT_BUFFER_ADDRESS = 230 };
typedef void *(*const *const *Env)(const void *env, void *buffer);

#define METHOD(result, name, ...) HIMAE_API result Java_org_himae_##name(Env env, void *type, __VA_ARGS__)
#define AT(buffer) (*env)[GET_DIRECT_BUFFER_ADDRESS](env, buffer)

_Static_assert(offsetof(himae_report, beats) == 72 + 8 * HIMAE_MOST_OUTPUTS && sizeof(himae_reported_beat) == 24,
               "Monitor.java reads a report's fields in order, with no padding");

METHOD(int32_t, Himae_padding, void *buffer) { return -(uintptr_t)AT(buffer) % HIMAE_MODEL_ALIGNMENT; }

METHOD(uint8_t, Himae_isModel, void *model, int32_t size) { return himae_is_model(AT(model), size); }

METHOD(int32_t, Himae_run, void *model, void *counts, int32_t rate, int32_t systole, void *result) {
    return himae_screen(AT(model), AT(counts), rate, systole, AT(result));
}

METHOD(int32_t, Monitor_startState, void *state, void *model, int32_t rate, int32_t systole, uint8_t beats) {
    return himae_monitor_start(AT(state), AT(model), rate, systole, beats);
}

METHOD(int32_t, Monitor_pushSamples, void *state, void *counts, void *timestamps, void *statuses, int32_t count) {
    return himae_monitor_push(AT(state), AT(counts), AT(timestamps), AT(statuses), count);
}

METHOD(int32_t, Monitor_nextReport, void *state, void *model, void *report) {
    return himae_monitor_next(AT(state), AT(model), AT(report));
}

METHOD(void, Monitor_finishState, void *state) { himae_monitor_finish(AT(state)); }

METHOD(void, Monitor_saveState, void *state, void *saved) { himae_monitor_save(AT(state), AT(saved)); }

METHOD(uint8_t, Monitor_restoreState, void *state, void *model, void *saved) {
    return himae_monitor_restore(AT(state), AT(model), AT(saved));
}
