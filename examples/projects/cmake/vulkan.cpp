// Runs the pipeline on the first Vulkan device, from SPIR-V that is embedded in the program.
// `sarekc inspect kernels/heat.sarek` shows the plan that this follows: two launches of `diffuse`.
#include <algorithm>
#include <cstring>
#include <vulkan/vulkan.hpp>

#include "heat_vulkan.h"
#include "rod.hpp"

static_assert(diffuse_ARGS_ARE_PUSH_CONSTANTS, "the arguments have outgrown push constants");

constexpr auto storage = vk::DescriptorType::eStorageBuffer;
constexpr auto compute = vk::ShaderStageFlagBits::eCompute;

// A buffer in memory that the host can read and write directly.
struct Vector {
    vk::UniqueDeviceMemory memory;
    vk::UniqueBuffer buffer;
    float* contents;

    Vector(vk::PhysicalDevice physical, vk::Device device, size_t size)
        : buffer(device.createBufferUnique({{}, size, vk::BufferUsageFlagBits::eStorageBuffer})) {
        const auto needs = device.getBufferMemoryRequirements(*buffer);
        const auto types = physical.getMemoryProperties().memoryTypes;
        // Vulkan promises every buffer such a type.
        const auto shared = vk::MemoryPropertyFlagBits::eHostVisible | vk::MemoryPropertyFlagBits::eHostCoherent;
        uint32_t type = 0;
        while (!(needs.memoryTypeBits >> type & 1) || (types[type].propertyFlags & shared) != shared) type++;
        memory = device.allocateMemoryUnique({needs.size, type});
        device.bindBufferMemory(*buffer, *memory, 0);
        contents = static_cast<float*>(device.mapMemory(*memory, 0, size));
    }

    vk::DescriptorBufferInfo at(size_t offset) const { return {*buffer, offset, bytes}; }
};

static uint32_t compute_family(vk::PhysicalDevice physical) {
    const auto families = physical.getQueueFamilyProperties();
    uint32_t family = 0;
    while (!(families.at(family).queueFlags & vk::QueueFlagBits::eCompute)) family++;
    return family;
}

// The extension if it is on offer, and otherwise none.
static std::vector<const char*> if_offered(const char* name, const std::vector<vk::ExtensionProperties>& offered) {
    for (const auto& extension : offered) {
        if (std::strcmp(extension.extensionName, name) == 0) return {name};
    }
    return {};
}

int main() try {
    const vk::ApplicationInfo application("heat", 0, nullptr, 0, VK_API_VERSION_1_1);
    // The loader hides a driver that implements only the portable subset, such as MoltenVK, unless it is asked.
    const auto portability = if_offered("VK_KHR_portability_enumeration", vk::enumerateInstanceExtensionProperties());
    const auto flags = portability.empty() ? vk::InstanceCreateFlags() : vk::InstanceCreateFlagBits::eEnumeratePortabilityKHR;
    const auto instance = vk::createInstanceUnique({flags, &application, {}, portability});
    const auto physical = instance->enumeratePhysicalDevices().at(0);
    const uint32_t family = compute_family(physical);
    const float priority = 1;
    const vk::DeviceQueueCreateInfo queues({}, family, 1, &priority);
    const auto subset = if_offered("VK_KHR_portability_subset", physical.enumerateDeviceExtensionProperties());
    const auto device = physical.createDeviceUnique({{}, queues, {}, subset});

    const vk::DescriptorSetLayoutBinding bindings[] = {
        {diffuse_before_BINDING, storage, 1, compute}, {diffuse_after_BINDING, storage, 1, compute}};
    const auto set_layout = device->createDescriptorSetLayoutUnique({{}, 2, bindings});
    const vk::PushConstantRange argument_block(compute, 0, diffuse_ARGS_SIZE);
    const auto layout = device->createPipelineLayoutUnique({{}, 1, &*set_layout, 1, &argument_block});
    const auto shader = device->createShaderModuleUnique({{}, sizeof diffuse_spirv, diffuse_spirv});
    const auto kernel = device->createComputePipelineUnique({}, {{}, {{}, compute, *shader, "main"}, *layout}).value;

    // No kernel here uses warps, so their size does not matter.
    const two_steps_args args = two_steps_pack(cells, cells, rod);
    two_steps_plan plan;
    check(!two_steps_make_plan(&args, 32, &plan), "planning");
    const Vector before(physical, *device, bytes), after(physical, *device, bytes);
    const Vector workspace(physical, *device, plan.workspace_size);
    std::copy_n(first_temperatures().begin(), cells, before.contents);
    std::memset(workspace.contents, 0, plan.workspace_size);

    const vk::DescriptorPoolSize descriptors(storage, 4);
    const auto sets = device->createDescriptorPoolUnique({{}, 2, 1, &descriptors});
    const auto pool = device->createCommandPoolUnique({{}, family});
    const auto commands = device->allocateCommandBuffers({*pool, vk::CommandBufferLevel::ePrimary, 1}).front();
    using Range = vk::DescriptorBufferInfo;
    const auto launch = [&](Range from, Range to, diffuse_args block, sarek_shape grid) {
        const auto set = device->allocateDescriptorSets({*sets, 1, &*set_layout}).front();
        device->updateDescriptorSets({{set, diffuse_before_BINDING, 0, 1, storage, nullptr, &from},
                                      {set, diffuse_after_BINDING, 0, 1, storage, nullptr, &to}}, {});
        commands.bindDescriptorSets(vk::PipelineBindPoint::eCompute, *layout, 0, set, {});
        commands.pushConstants(*layout, compute, 0, diffuse_ARGS_SIZE, &block);
        commands.dispatch(grid.x, grid.y, grid.z);
        // The next launch, and then the host, must see what this one wrote.
        using Stage = vk::PipelineStageFlagBits;
        using Access = vk::AccessFlagBits;
        const vk::MemoryBarrier written(Access::eShaderWrite, Access::eShaderRead | Access::eHostRead);
        commands.pipelineBarrier(Stage::eComputeShader, Stage::eComputeShader | Stage::eHost, {}, written, {}, {});
    };
    commands.begin(vk::CommandBufferBeginInfo());
    commands.bindPipeline(vk::PipelineBindPoint::eCompute, *kernel);
    launch(before.at(0), workspace.at(plan.between_offset), plan.args_0, plan.grid_0);
    launch(workspace.at(plan.between_offset), after.at(0), plan.args_1, plan.grid_1);
    commands.end();

    device->getQueue(family, 0).submit(vk::SubmitInfo().setCommandBuffers(commands));
    device->waitIdle();
    return check_rod("Vulkan", after.contents);
} catch (const std::exception& failure) {
    std::fprintf(stderr, "Vulkan: %s\n", failure.what());
    return EXIT_FAILURE;
}
