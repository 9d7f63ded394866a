/* A host that knows no kernel and no pipeline, as one for Metal would be written. */
#define RUNS_ON_STUBS
#include "library.h"
#include "program.h"

/* Whether the host does without fast entries, as if the device could not make their pipeline states. */
int lacks_fast_entries;

static int prepare(void* context, const sarek_step* step) {
    (void)context;
    noted.prepared++;
    return step->entry == 0 || !lacks_fast_entries;
}

/* The last of the buffers is the workspace. */
static int run(sarek_cursor* cursor, void* const* buffers, const size_t* sizes, int32_t count) {
    const sarek_step* step;
    while ((step = sarek_next(cursor)) != NULL) {
        const unsigned shapes[] = {(unsigned)step->grid.x, (unsigned)step->grid.y, (unsigned)step->grid.z,
                                   (unsigned)step->block.x, (unsigned)step->block.y, (unsigned)step->block.z};
        void *table[32], *before[32];
        for (int32_t n = 0; n < step->binding_count; n++) {
            const sarek_binding binding = step->bindings[n];
            const int32_t source = binding.source == SAREK_WORKSPACE ? count - 1 : binding.source;
            CHECK(binding.offset + binding.size <= sizes[source]);
            table[n] = (char*)buffers[source] + binding.offset;
            before[n] = upload(buffers[source], sizes[source]);
        }
        if (step->kernel == SAREK_CLEAR) {
            saw_clear(step->bindings->size);
            memset(table[0], 0, step->bindings->size);
        } else {
            table[step->binding_count] = upload(step->args, step->args_size);
            dispatch(step->name, table, shapes);
            free(table[step->binding_count]);
        }
        /* The step has changed nothing but the bytes of its written bindings. */
        for (int32_t n = 0; n < step->binding_count; n++) {
            const int32_t source = step->bindings[n].source == SAREK_WORKSPACE ? count - 1 : step->bindings[n].source;
            for (const sarek_binding* other = step->bindings; other != step->bindings + step->binding_count; other++) {
                if (other->is_written && other->source == step->bindings[n].source)
                    memcpy((char*)before[n] + other->offset, (char*)buffers[source] + other->offset, other->size);
            }
            CHECK(memcmp(before[n], buffers[source], sizes[source]) == 0);
            free(before[n]);
        }
    }
    return cursor->refusal;
}

#define CALL(name, ...) \
    sarek_host host = sarek_make_host(SAREK_TARGET_METAL, 32); \
    name##_cursor state; \
    host.prepare = prepare; \
    return run(name##_begin(&state, &args, &host), buffers, bytes, count)
