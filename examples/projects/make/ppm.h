/* Reads and writes binary PPM files. An error ends the program with a message that names the file. */
#ifndef PPM_H
#define PPM_H

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_SIDE = 25000 };

typedef struct {
    size_t rows, cols;
    size_t size;           /* In bytes. */
    unsigned char* pixels; /* Red, green and blue, row by row. */
} Picture;

static inline void ppm_expect(int holds, const char* path, const char* problem) {
    if (holds) return;
    fprintf(stderr, "%s: %s\n", path, problem ? problem : strerror(errno));
    exit(EXIT_FAILURE);
}

/* The next character of the header, in which a comment counts as the end of its line. */
static inline int ppm_character(FILE* file) {
    int c = fgetc(file);
    if (c == '#') {
        while (c != '\n' && c != '\r' && c != EOF) c = fgetc(file);
    }
    return c;
}

/* Reads a number, and the one blank after it. A very large number is read as a large one. */
static inline size_t ppm_number(FILE* file, const char* path) {
    size_t value = 0;
    int c = ppm_character(file);
    while (isspace(c)) c = ppm_character(file);
    for (; isdigit(c); c = ppm_character(file)) {
        if (value <= LARGEST_SIDE) value = 10 * value + (size_t)(c - '0');
    }
    ppm_expect(isspace(c), path, "the header must give a width, a height and a largest level");
    return value;
}

static inline Picture ppm_read(const char* path) {
    FILE* file = fopen(path, "rb");
    ppm_expect(file != NULL, path, NULL);
    const int is_ppm = fgetc(file) == 'P' && fgetc(file) == '6' && isspace(ppm_character(file));
    ppm_expect(!ferror(file), path, NULL);
    ppm_expect(is_ppm, path, "not a binary PPM file, which starts with P6");

    const size_t cols = ppm_number(file, path);
    const size_t rows = ppm_number(file, path);
    ppm_expect(cols > 0 && rows > 0, path, "the picture is empty");
    ppm_expect(cols <= LARGEST_SIDE && rows <= LARGEST_SIDE, path, "a side has more than 25000 pixels");
    ppm_expect(ppm_number(file, path) == 255, path, "the largest level must be 255");

    const Picture picture = {rows, cols, 3 * rows * cols, malloc(3 * rows * cols)};
    ppm_expect(picture.pixels != NULL, path, NULL);
    ppm_expect(fread(picture.pixels, 1, picture.size, file) == picture.size, path, "some pixels are missing");
    fclose(file);
    return picture;
}

static inline void ppm_write(const char* path, Picture picture) {
    FILE* file = fopen(path, "wb");
    ppm_expect(file != NULL, path, NULL);
    fprintf(file, "P6\n%zu %zu\n255\n", picture.cols, picture.rows);
    ppm_expect(fwrite(picture.pixels, 1, picture.size, file) == picture.size && fclose(file) == 0, path, NULL);
}

#endif
