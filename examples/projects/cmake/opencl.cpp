// Runs the simulation on OpenCL, from source that is embedded in the program.
#include "devices/opencl.hpp"
#include "experiment.hpp"
#include "gas_opencl.h"

int main(int argc, char** argv) {
    Experiment gas(argc, argv);
    const size_t n = gas.particles.size(), steps = gas.energies.size();
    Device device(gas_opencl_source);
    const auto particles = device.upload(gas.particles);
    const auto energies = device.upload(gas.energies);
    const auto workspace = device.allocate(simulate_workspace_size(n, steps, gas.side, gas.dt));

    gas_opencl_kernels kernels;
    CHECK(gas_opencl_build(device.program, device.id));
    CHECK(gas_opencl_create(device.program, &kernels));
    CHECK(simulate_enqueue(device.queue, &kernels, particles, n, energies, steps, gas.side, gas.dt, workspace));

    device.download(particles, gas.particles);
    device.download(energies, gas.energies);
    gas_opencl_release(&kernels);
    return gas.report();
}
