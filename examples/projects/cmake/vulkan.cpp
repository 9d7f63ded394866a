// Runs the simulation on Vulkan. The launcher holds the SPIR-V, and records every dispatch and barrier.
#include "gas_vulkan_launcher.h"

#include "devices/vulkan.hpp"
#include "experiment.hpp"

int main(int argc, char** argv) {
    Experiment gas(argc, argv);
    const size_t n = gas.particles.size(), steps = gas.energies.size();
    Device device(gas_vulkan_require);
    const auto particles = device.upload(gas.particles);
    const auto energies = device.upload(gas.energies);
    const auto workspace = device.allocate(simulate_workspace_size(n, steps, gas.side, gas.dt));

    gas_vulkan_kernels kernels;
    CHECK(gas_vulkan_create(&device.features, device.handle, &kernels));
    if (simulate_record(device.commands, &kernels, particles, n, energies, steps, gas.side, gas.dt, workspace))
        refuse(kernels.refusal);
    device.run_commands();

    device.download(particles, gas.particles);
    device.download(energies, gas.energies);
    gas_vulkan_destroy(&kernels);
    return gas.report();
}
