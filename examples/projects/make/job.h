/* What every host shares: the command line, and the files that it names. */
#ifndef JOB_H
#define JOB_H

#include "ppm.h"

typedef struct {
    Picture photo;
    int rounds;   /* Of blurring. More of them sharpen coarser detail. */
    float amount; /* Of sharpening. 0 only equalises, and -1 gives the blurred picture. */
    const char* output;
} Job;

static inline void usage(void) {
    fprintf(stderr, "arguments: IN.ppm OUT.ppm [ROUNDS [AMOUNT]], with 0 to 10000 rounds and an amount of -1 to 100\n");
    exit(2);
}

static inline double number(const char* text, double least, double most) {
    char* end;
    const double value = strtod(text, &end);
    if (end == text || *end || !(least <= value && value <= most)) usage();
    return value;
}

static inline Job start_job(int argc, char** argv) {
    if (argc < 3 || argc > 5) usage();
    const double rounds = argc > 3 ? number(argv[3], 0, 10000) : 8, amount = argc > 4 ? number(argv[4], -1, 100) : 1;
    if (rounds != (int)rounds) usage();
    return (Job){ppm_read(argv[1]), (int)rounds, (float)amount, argv[2]};
}

static inline int finish_job(Job job) {
    ppm_write(job.output, job.photo);
    free(job.photo.pixels);
    return EXIT_SUCCESS;
}

#endif
