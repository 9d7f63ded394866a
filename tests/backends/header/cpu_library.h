/* Calls the launchers of the cpu target. */
#include "library.h"

void start(void) {}
void* upload(const void* data, size_t size) { return memcpy(malloc(size + 1), data, size); }
void download(void* buffer, void* data, size_t size) { memcpy(data, buffer, size), free(buffer); }

#include "program.h"

/* The launcher takes each step from here. */
static const sarek_step* noted_next(sarek_cursor* cursor) {
    const sarek_step* step = sarek_next(cursor);
    if (step && step->kernel == SAREK_CLEAR) saw_clear(step->bindings->size);
    else if (step) saw_launch(step->name);
    return step;
}

#define sarek_next noted_next
#include "program_cpu_launcher.h"

#define CALL(name, ...) \
    const char* refusal = name##_run(__VA_ARGS__, buffers[count - 1], bytes[count - 1]); \
    CHECK(!*unmet || strcmp(*unmet, refusal) == 0); \
    return !refusal ? SAREK_ACCEPTED : strstr(refusal, "out of range") ? SAREK_BAD_SHAPE : SAREK_BAD_ARGUMENTS
