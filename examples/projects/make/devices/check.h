#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>

/* Ends the program if a call fails. Success is 0 in all three APIs. */
#define CHECK(call) check((int)(call), #call)

static inline void check(int status, const char* what) {
    if (status == 0) return;
    fprintf(stderr, "%s failed with %d\n", what, status);
    exit(EXIT_FAILURE);
}

static inline void refuse(const char* reason) {
    fprintf(stderr, "%s\n", reason);
    exit(EXIT_FAILURE);
}

#endif
