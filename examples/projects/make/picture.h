/* The picture that every host develops, and the check of its result. Include it after the API's own header. */
#ifndef PICTURE_H
#define PICTURE_H

#include <stdio.h>
#include <stdlib.h>

#include "develop.h"

/* Success is 0 in all three APIs. */
#define CHECK(call) check((int)(call), #call)

enum { PIXELS = 100003 };

static const develop_curve curve = {.gain = 1.5f, .lift = -0.125f, .levels = 256};

static void check(int status, const char* call) {
    if (status == 0) return;
    fprintf(stderr, "%s gave %d\n", call, status);
    exit(EXIT_FAILURE);
}

/* These values keep every step exact, so the result does not depend on how a device rounds. */
static float reading(int pixel) { return (float)(pixel % 1024) / 1024.0f; }

static void take_picture(float* raw) {
    for (int i = 0; i < PIXELS; i++) raw[i] = reading(i);
}

static int check_picture(const char* api, const int32_t* grey) {
    for (int i = 0; i < PIXELS; i++) {
        const float light = curve.gain * reading(i) + curve.lift;
        const int expected = light < 0 ? 0 : (int)((light > 1 ? 1 : light) * (float)(curve.levels - 1));
        if (grey[i] != expected) {
            fprintf(stderr, "%s: pixel %d is %d, not %d\n", api, i, (int)grey[i], expected);
            return EXIT_FAILURE;
        }
    }
    printf("%s: all %d pixels are right\n", api, PIXELS);
    return EXIT_SUCCESS;
}

#endif
