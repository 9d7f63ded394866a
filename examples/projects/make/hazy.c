/* Draws a picture to try the filter on: ranges of hills under a low sun, nearly lost in haze. */
#include <math.h>

#include "ppm.h"

enum { ROWS = 300, COLS = 480, RANGES = 5 };

/* From 0 well before an edge to 1 well past it. */
static double past(double distance) { return 0.5 + 0.5 * tanh(distance / 1.5); }

/* The row of a range's skyline. The nearest range has the highest number. */
static double skyline(int range, double x) {
    double y = 120 + 35 * range;
    for (int octave = 1; octave < 64; octave *= 2) y += 18.0 / octave * sin(x * octave / 47.0 + range * (2.4 + octave));
    return y;
}

static double light(int channel, double x, double y) {
    static const double sky[] = {0.4, 0.6, 0.95}, glow[] = {1, 0.8, 0.55}, hill[] = {0.05, 0.2, 0.12};
    double value = sky[channel] + (glow[channel] - sky[channel]) * fmin(y / 140, 1);
    value += (1 - value) * past(26 - hypot(x - 340, y - 75));
    for (int range = 0; range < RANGES; range++) {
        const double depth = y - skyline(range, x), mist = 0.16 * (RANGES - 1 - range) + depth / 500;
        value += (hill[channel] + (sky[channel] - hill[channel]) * mist - value) * past(depth);
    }
    return value;
}

int main(int argc, char** argv) {
    static unsigned char pixels[ROWS * COLS * 3];
    ppm_expect(argc == 2, argv[0], "give the name of the file to write");
    for (int i = 0; i < ROWS * COLS * 3; i++) {
        pixels[i] = (unsigned char)(130 + 70 * light(i % 3, i / 3 % COLS, i / 3 / COLS));
    }
    ppm_write(argv[1], (Picture){ROWS, COLS, sizeof pixels, pixels});
    return EXIT_SUCCESS;
}
