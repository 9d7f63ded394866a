/* Calls the launchers of kernels.sarek. It gives the number of the line whose test fails, or 0. */
#define EXPECT(condition) if (!(condition)) return __LINE__

static int32_t* fresh(void) {
    static const int32_t zeros[256] = {0};
    return (int32_t*)upload(zeros, sizeof zeros);
}

/* Whether the first `count` elements are `width`, and the others are 0. It frees the buffer. */
static int holds(int32_t* buffer, int count, int width) {
    int32_t found[256];
    download(buffer, found, sizeof found);
    for (int i = 0; i < 256; i++) if (found[i] != (i < count ? width : 0)) return 0;
    return 1;
}

int check_vectors(void) {
    float values[1000];
    for (int i = 0; i < 1000; i++) values[i] = (float)i;
    float *x = (float*)upload(values, sizeof values), *y = (float*)upload(values, sizeof values);
    EXPECT(scale_launch(0, x, 999, y, 1000, 2.0f) == hipErrorInvalidValue);
    EXPECT(scale_launch(0, x, 1000, x, 1000, 2.0f) == hipErrorInvalidValue);
    EXPECT(scale_launch_on(0, sarek_make_shape(-1, 1, 1), scale_block(), x, 1, y, 1, 2.0f) == hipErrorInvalidConfiguration);
    EXPECT(scale_launch(0, x, 0, y, 0, 2.0f) == hipSuccess && noted.launches == 0);
    /* The first is aligned, and so takes the fast entry. */
    EXPECT(scale_launch(0, x, 500, y, 500, 2.0f) == hipSuccess);
    EXPECT(scale_launch(0, x + 501, 499, y + 501, 499, 3.0f) == hipSuccess);
    download(x, values, sizeof values), download(y, values, sizeof values);
    for (int i = 0; i < 1000; i++) EXPECT(values[i] == (float)(i * (i < 500 ? 2 : i == 500 ? 1 : 3)));
    return 0;
}

int check_tensors(void) {
    const int32_t expected[] = {0, 0, 1, 2, 0, 0, 10, 11, 12, 0};
    int32_t found[10], *cells = fresh();
    EXPECT(write_launch(0, sarek_make_shape(2, 1, 1), cells + 1, 2, 3, 2) == hipErrorInvalidValue);
    EXPECT(write_launch(0, sarek_make_shape(2, 1, 1), cells + 1, 2, 3, 5) == hipSuccess);
    download(cells, found, sizeof found);
    EXPECT(memcmp(found, expected, sizeof found) == 0);
    return 0;
}

int check_warps(void) {
    const sarek_shape one = sarek_make_shape(1, 1, 1), half = sarek_make_shape(32, 1, 1);
    int32_t *first = fresh(), *second;
    EXPECT(any_block_launch(0, first, 256) == hipSuccess && holds(first, 256, WAVEFRONT));
    EXPECT(any_block_launch_on(0, one, half, first = fresh(), 256) == (WAVEFRONT == 32 ? hipSuccess : hipErrorInvalidConfiguration));
    EXPECT(holds(first, WAVEFRONT == 32 ? 32 : 0, 32));
    EXPECT(wide_launch(0, first = fresh(), 256) == hipSuccess && holds(first, 2 * WAVEFRONT, WAVEFRONT));
    EXPECT(narrow_launch(0, first = fresh(), 256) == hipSuccess && holds(first, 96, 32));
    EXPECT(both_launch(0, first = fresh(), 256, second = fresh(), 256, NULL, 0) == hipSuccess);
    EXPECT(holds(first, 96, 32) && holds(second, 256, WAVEFRONT));
    EXPECT(at_odds_launch(0, first = fresh(), 256, second = fresh(), 256, NULL, 0) == (WAVEFRONT == 32 ? hipSuccess : hipErrorInvalidConfiguration));
    EXPECT(holds(first, WAVEFRONT == 32 ? 96 : 0, 32) && holds(second, WAVEFRONT == 32 ? 64 : 0, 32));
#ifdef RUNS_ON_STUBS
    has_device = 0;
    EXPECT(wide_launch(0, first = fresh(), 256) == hipErrorNoDevice && holds(first, 0, 0));
    has_device = 1;
#endif
    return 0;
}
