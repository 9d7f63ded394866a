"""Manages one compute shader on a Vulkan device, with a pipeline for each block shape that it has run with."""

from collections.abc import Sequence
from contextlib import ExitStack
from math import prod
from typing import Any, NamedTuple
from weakref import finalize

from sarekc.backends.output import EntryPoint, Feature
from sarekc.host.abi import abi_of
from sarekc.ir import nodes as ir
from sarekc.ir.layout import round_up
from sarekc.runtime.device import Buffer
from sarekc.runtime.devices.vulkan_adapter import Adapter
from sarekc.runtime.devices.vulkan_commands import Recorder
from sarekc.runtime.errors import UnsupportedError
from sarekc.runtime.shapes import show

# The Python binding has no name for this flag.
_REQUIRE_FULL_SUBGROUPS = 2


class Recipe(NamedTuple):
    """Everything that a driver needs to compile a shader. It holds no IR, so it can be sent to another process."""

    code: bytes
    bindings: int
    pushed_bytes: int
    warp_size: int
    uses_warps: bool


class Pipelines:
    """A shader module with its layouts and pipelines. The pipeline for a block shape is created on first use."""

    def __init__(self, vk: Any, adapter: Adapter, device: Any, recipe: Recipe) -> None:
        self._vk, self._adapter, self._device = vk, adapter, device
        self.recipe = recipe
        code, self.bindings, pushed, self.warp_size, self._uses_warps = recipe
        self._pipelines: dict[ir.Shape, Any] = {}
        self._owned = owned = ExitStack()
        finalize(self, owned.close).atexit = False

        self._module = vk.vkCreateShaderModule(
            device, vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code), None
        )
        owned.callback(vk.vkDestroyShaderModule, device, self._module, None)
        stage, storage = vk.VK_SHADER_STAGE_COMPUTE_BIT, vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
        bindings = [vk.VkDescriptorSetLayoutBinding(index, storage, 1, stage) for index in range(self.bindings)]
        set_request = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
        self._set_layout = vk.vkCreateDescriptorSetLayout(device, set_request, None)
        owned.callback(vk.vkDestroyDescriptorSetLayout, device, self._set_layout, None)
        ranges = [vk.VkPushConstantRange(stage, 0, pushed)] if pushed else []
        request = vk.VkPipelineLayoutCreateInfo(pSetLayouts=[self._set_layout], pPushConstantRanges=ranges)
        self._layout = vk.vkCreatePipelineLayout(device, request, None)
        owned.callback(vk.vkDestroyPipelineLayout, device, self._layout, None)

    def has_pipeline(self, block: ir.Shape) -> bool:
        return block in self._pipelines

    def pipeline(self, block: ir.Shape) -> Any:
        if block not in self._pipelines:
            self._pipelines[block] = self._create_pipeline(block)
            self._owned.callback(self._vk.vkDestroyPipeline, self._device, self._pipelines[block], None)
        return self._pipelines[block]

    def _create_pipeline(self, block: ir.Shape) -> Any:
        vk, adapter = self._vk, self._adapter
        # Constants 3 and 4 give the y and z sizes of a block that is launched as one row. A fixed block has neither.
        is_flat = self._uses_warps and block[0] % self.warp_size != 0
        if is_flat and prod(block) > adapter.limits.block[0]:
            raise UnsupportedError(
                f"a block of {show(block)} uses warps, so it runs as one row, but the vulkan device ({adapter.name}) "
                f"allows rows of at most {adapter.limits.block[0]} threads"
            )
        sizes = vk.ffi.new("uint32_t[]", (prod(block), 1, 1, *block[1:]) if is_flat else block)
        entries = [vk.VkSpecializationMapEntry(index, 4 * index, 4) for index in range(len(sizes))]
        constants = vk.VkSpecializationInfo(pMapEntries=entries, dataSize=vk.ffi.sizeof(sizes), pData=sizes)
        flags, width = 0, None
        if self._uses_warps and prod(block) <= adapter.most_sized_threads(self.warp_size):
            width = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(requiredSubgroupSize=self.warp_size)
        if self._uses_warps and "fullSubgroups" in adapter.supported:
            flags = _REQUIRE_FULL_SUBGROUPS
        stage = vk.VkPipelineShaderStageCreateInfo(
            pNext=width,
            flags=flags,
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT,
            module=self._module,
            pName="main",
            pSpecializationInfo=constants,
        )
        request = vk.VkComputePipelineCreateInfo(stage=stage, layout=self._layout)
        return vk.vkCreateComputePipelines(self._device, vk.VK_NULL_HANDLE, 1, request, None)[0]

    def dispatch(self, grid: ir.Shape, block: ir.Shape, descriptors: Any, pushed: bytes) -> Recorder:
        vk, pipeline = self._vk, self.pipeline(block)

        def record(commands: Any) -> None:
            compute, stage = vk.VK_PIPELINE_BIND_POINT_COMPUTE, vk.VK_SHADER_STAGE_COMPUTE_BIT
            vk.vkCmdBindPipeline(commands, compute, pipeline)
            vk.vkCmdBindDescriptorSets(commands, compute, self._layout, 0, 1, [descriptors], 0, None)
            if pushed:
                vk.vkCmdPushConstants(commands, self._layout, stage, 0, len(pushed), vk.ffi.from_buffer(pushed))
            vk.vkCmdDispatch(commands, *grid)

        return record

    def descriptor_set(self, buffers: Sequence[Any], owned: ExitStack) -> Any:
        """Returns a set that binds `buffers` in order. It is valid until `owned` is closed."""
        vk, device = self._vk, self._device
        storage = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
        sizes = [vk.VkDescriptorPoolSize(storage, max(len(buffers), 1))]
        pool = vk.vkCreateDescriptorPool(device, vk.VkDescriptorPoolCreateInfo(maxSets=1, pPoolSizes=sizes), None)
        owned.callback(vk.vkDestroyDescriptorPool, device, pool, None)
        request = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=[self._set_layout])
        descriptors = vk.vkAllocateDescriptorSets(device, request)[0]
        for index, buffer in enumerate(buffers):
            whole = vk.VkDescriptorBufferInfo(buffer.handle, 0, buffer.size)
            write = vk.VkWriteDescriptorSet(
                dstSet=descriptors, dstBinding=index, descriptorCount=1, descriptorType=storage, pBufferInfo=[whole]
            )
            vk.vkUpdateDescriptorSets(device, 1, [write], 0, None)
        return descriptors


class Shader(Pipelines):
    """The pipelines of one kernel, with the ABI that a launch needs.

    `extras` are the runtime's own buffers, which are bound after the kernel's.
    """

    def __init__(
        self, vk: Any, adapter: Adapter, device: Any, code: bytes, entry: EntryPoint, extras: Sequence[Buffer]
    ) -> None:
        self.name, self.extras = entry.kernel.name, extras
        self.parameters = entry.kernel.parameters
        self.abi = abi = abi_of(self.parameters)
        recipe = Recipe(
            code,
            bindings=abi.bindings + len(extras),
            pushed_bytes=round_up(abi.block_bytes, 4) if abi.uses_push_constants else 0,
            warp_size=entry.kernel.warp or adapter.warp_size,
            uses_warps=entry.kernel.warp is not None or bool(entry.features & {Feature.WARPS, Feature.MATRIX_UNITS}),
        )
        super().__init__(vk, adapter, device, recipe)
        # The default subgroup size need not be requested, so the block limit for requested sizes does not apply.
        is_default = self.warp_size == adapter.warp_size
        self.max_threads = adapter.limits.threads if is_default else adapter.most_sized_threads(self.warp_size)
