/* What the hosts of library.py share. Each defines `start`, `upload`, `download` and the macro CALL. */
#include <stdint.h>
#include <string.h>

#include "check.h"

/* How often the host has done each thing, and the names of the entries that it has launched. */
struct { long launches, clears, cleared_bytes, prepared; char entries[1 << 16]; } noted;

static void saw_launch(const char* name) {
    noted.launches++;
    if (strlen(noted.entries) + strlen(name) + 2 < sizeof noted.entries) strcat(strcat(noted.entries, name), " ");
}

static void saw_clear(uint64_t size) { noted.clears++, noted.cleared_bytes += (long)size; }

#ifdef RUNS_ON_STUBS
#include <dlfcn.h>

/* The kernels, and the function of tests/support/stubs/threads.cpp that runs one. */
static void* module;
static unsigned stub_lanes = 32;
static const char* (*stub_launch)(void* entry, void** table, const unsigned* shapes, unsigned warp_size);

void start(void* kernels, uintptr_t launch) {
    module = kernels;
    stub_launch = (const char* (*)(void*, void**, const unsigned*, unsigned))launch;
}

static void dispatch(const char* name, void** table, const unsigned shapes[6]) {
    char caller[256];
    sprintf(caller, "stub_run_%s", name);
    saw_launch(name);
    CHECK(dlsym(module, caller) && !stub_launch(dlsym(module, caller), table, shapes, stub_lanes));
}

void* upload(const void* data, size_t size) { return memcpy(malloc(size + 1), data, size); }
void download(void* buffer, void* data, size_t size) { memcpy(data, buffer, size), free(buffer); }
#endif
