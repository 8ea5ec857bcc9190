/* The native methods of org.himae.Himae. They pass direct buffers only, so they need one JNI function and no
 * jni.h: the JNI specification fixes its place in the function table. */
#include "himae.h"

enum { GET_DIRECT_BUFFER_ADDRESS = 230 };
typedef void *(*const *const *Env)(const void *env, void *buffer);

static char *address(Env env, void *buffer) { return (*env)[GET_DIRECT_BUFFER_ADDRESS](env, buffer); }

int32_t Java_org_himae_Himae_padding(Env env, void *type, void *buffer) {
    return -(uintptr_t)address(env, buffer) % HIMAE_MODEL_ALIGNMENT;
}

uint8_t Java_org_himae_Himae_isModel(Env env, void *type, void *model, int32_t size) {
    return himae_is_model(address(env, model), size);
}

int32_t Java_org_himae_Himae_run(Env env, void *type, void *model, void *counts, int32_t rate, int32_t systole,
                                 void *result) {
    return himae_screen(address(env, model), (int32_t *)address(env, counts), rate, systole,
                        (himae_result *)address(env, result));
}
