// Runs the simulation on CUDA. This is plain C++: nvcc compiles the kernels from gas.cu.
#include "devices/cuda.hpp"
#include "experiment.hpp"

int main(int argc, char** argv) {
    Experiment gas(argc, argv);
    const size_t n = gas.particles.size(), steps = gas.energies.size();
    Device device;
    const auto particles = device.upload(gas.particles);
    const auto energies = device.upload(gas.energies);
    const size_t workspace_size = simulate_workspace_size(n, steps, gas.side, gas.dt);
    const auto workspace = device.allocate(workspace_size);

    CHECK(simulate_launch(device.stream, particles, n, energies, steps, gas.side, gas.dt, workspace, workspace_size));

    device.download(particles, gas.particles);
    device.download(energies, gas.energies);
    return gas.report();
}
