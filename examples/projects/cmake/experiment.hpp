// What every host shares: the command line, the particles at the start, and the report at the end.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#include "gas.h"

struct Experiment {
    int side = 16;
    float dt = 0.005f;
    std::vector<gas_particle> particles;
    std::vector<gas_energy> energies;  // One for each step.
    const char* path = nullptr;

    // The particles start at rest, one at a random place in each cell. Many overlap, so the gas heats up.
    Experiment(int argc, char** argv) {
        if (argc > 4) usage();
        if (argc > 1) side = number(argv[1], 3, 200);
        energies.resize(argc > 2 ? number(argv[2], 0, 1000000) : 200);
        if (argc > 3) path = argv[3];

        std::mt19937 random;
        const auto inside = [&](int cell) { return static_cast<float>(cell + 0.1 + 0.8 * random() / random.max()); };
        for (int i = 0; i < side * side * side; i++) {
            particles.push_back({{inside(i % side), inside(i / side % side), inside(i / side / side)}, {0, 0, 0}});
        }
    }

    // Prints the energy at about ten times, and saves the particles. It fails if the total strays by 1%.
    int report() const {
        std::printf("%zu particles\n%8s %12s %12s %12s\n", particles.size(), "step", "kinetic", "potential", "total");
        bool is_conserved = true;
        for (size_t step = 0; step < energies.size(); step++) {
            const gas_energy now = energies[step], first = energies[0];
            const float total = now.kinetic + now.potential;
            is_conserved &= std::fabs(total / (first.kinetic + first.potential) - 1) < 0.01f;
            if (step % std::max<size_t>(energies.size() / 10, 1) == 0 || step + 1 == energies.size()) {
                std::printf("%8zu %12.3f %12.3f %12.3f\n", step, now.kinetic, now.potential, total);
            }
        }
        if (!is_conserved) std::fprintf(stderr, "the energy was not conserved\n");
        if (path && !save()) {
            std::perror(path);
            return EXIT_FAILURE;
        }
        return is_conserved ? EXIT_SUCCESS : EXIT_FAILURE;
    }

private:
    // The format is XYZ, which molecular viewers read. Each line has a particle's velocity after its position.
    bool save() const {
        std::FILE* file = std::fopen(path, "w");
        if (!file) return false;
        std::fprintf(file, "%zu\nsoft spheres after %zu steps\n", particles.size(), energies.size());
        for (const auto& [p, v] : particles) {
            std::fprintf(file, "Ar %.9g %.9g %.9g %.9g %.9g %.9g\n", p.x, p.y, p.z, v.x, v.y, v.z);
        }
        const bool is_written = !std::ferror(file);
        return std::fclose(file) == 0 && is_written;
    }

    static int number(const char* text, long least, long most) {
        char* end;
        const long value = std::strtol(text, &end, 10);
        if (end == text || *end || value < least || value > most) usage();
        return static_cast<int>(value);
    }

    [[noreturn]] static void usage() {
        std::fprintf(stderr, "arguments: [SIDE [STEPS [FILE.xyz]]], with a side of 3 to 200 and at most 10^6 steps\n");
        std::exit(2);
    }
};
