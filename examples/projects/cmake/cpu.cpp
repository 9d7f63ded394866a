// Runs the simulation on the CPU, in the vectors' own memory. It needs no library but the compiler's.
#include "experiment.hpp"
#include "gas_cpu_launcher.h"

int main(int argc, char** argv) {
    Experiment gas(argc, argv);
    const size_t n = gas.particles.size(), steps = gas.energies.size();
    std::vector<char> workspace(simulate_workspace_size(n, steps, gas.side, gas.dt));

    const char* refusal = simulate_run(
        gas.particles.data(), n, gas.energies.data(), steps, gas.side, gas.dt, workspace.data(), workspace.size());
    if (refusal) {
        std::fprintf(stderr, "%s\n", refusal);
        return EXIT_FAILURE;
    }
    return gas.report();
}
