/* What the hosts of calls.py share. Each makes the calls that it reads, one a line, and prints a line for each.
 *
 * Every kernel and pipeline takes (x : int32 vector) (y : int32 vector) (n : int32). routines.h lists them. */
#include <stdint.h>
#include <string.h>

#include "check.h"

/* The cells after y, which no launch may write. */
enum { MARGIN = 32 };

/* A skew is a number of bytes past an aligned address. If `blocks` is not 0, the caller gives that grid and a block. */
typedef struct {
    char name[64];
    size_t x_len, x_skew, y_len, y_skew, workspace_skew;
    int n, blocks;
} Call;

static int read_call(Call* call) {
    return scanf("%63s %zu %zu %d %zu %zu %zu %d", call->name, &call->x_len, &call->y_len, &call->n, &call->x_skew,
                 &call->y_skew, &call->workspace_skew, &call->blocks) == 8;
}

static void fill(const Call* call, int32_t* x, int32_t* y) {
    for (size_t i = 0; i < call->x_len; i++) x[i] = (int32_t)(3 * i + 1);
    for (size_t i = 0; i < call->y_len + MARGIN; i++) y[i] = -1;
}

static void print_launch(const char* name, size_t x, size_t y, size_t z, size_t width, size_t height, size_t depth) {
    printf("%s:%zu,%zu,%zu:%zu,%zu,%zu ", name, x, y, z, width, height, depth);
}

/* `y` is NULL if nothing really ran. */
static void print_outcome(const char* status, const Call* call, const int32_t* y) {
    printf("|%s|", status);
    for (size_t i = 0; y && i < call->y_len + MARGIN; i++) printf("%d ", (int)y[i]);
    printf("\n");
}
