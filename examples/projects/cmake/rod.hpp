// The rod that every host warms, and the check of its result. Include it after the API's own header.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "heat.h"

// Success is 0 in all three APIs.
#define CHECK(call) check(static_cast<int>(call), #call)

constexpr size_t cells = 100003;
constexpr size_t bytes = cells * sizeof(float);

inline const heat_material rod = heat_material_make(0.25f, 20.0f);

inline void check(int status, const char* call) {
    if (status == 0) return;
    std::fprintf(stderr, "%s gave %d\n", call, status);
    std::exit(EXIT_FAILURE);
}

// Small whole numbers keep every step exact, so the result does not depend on how a device rounds.
inline std::vector<float> first_temperatures() {
    std::vector<float> temperatures(cells);
    for (size_t i = 0; i < cells; i++) temperatures[i] = static_cast<float>(i * i % 97);
    return temperatures;
}

inline std::vector<float> step_on_host(const std::vector<float>& before) {
    std::vector<float> after(cells);
    for (size_t i = 0; i < cells; i++) {
        const float left = i > 0 ? before[i - 1] : rod.ambient;
        const float right = i + 1 < cells ? before[i + 1] : rod.ambient;
        after[i] = before[i] + rod.diffusivity * (left - 2 * before[i] + right);
    }
    return after;
}

inline int check_rod(const char* api, const float* found) {
    const std::vector<float> expected = step_on_host(step_on_host(first_temperatures()));
    for (size_t i = 0; i < cells; i++) {
        if (found[i] != expected[i]) {
            std::fprintf(stderr, "%s: cell %zu is %g, not %g\n", api, i, found[i], expected[i]);
            return EXIT_FAILURE;
        }
    }
    std::printf("%s: all %zu cells are right\n", api, cells);
    return EXIT_SUCCESS;
}
