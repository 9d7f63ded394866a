"""One compute shader on a Vulkan device, with a pipeline for each block shape that it has run with."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any
from weakref import finalize

from sarekc.backends.abi import abi_of
from sarekc.backends.output import EntryPoint, Feature
from sarekc.ir import nodes as ir
from sarekc.ir.layout import round_up
from sarekc.runtime.device import Buffer
from sarekc.runtime.vulkan_adapter import Adapter

# The binding has no name for this flag.
_REQUIRE_FULL_SUBGROUPS = 2


class Shader:
    def __init__(
        self, vk: Any, adapter: Adapter, device: Any, code: bytes, entry: EntryPoint, tables: Buffer | None
    ) -> None:
        self.tables = tables
        self._vk, self._adapter, self._device = vk, adapter, device
        self.parameters = entry.kernel.parameters
        self.abi = abi = abi_of(self.parameters)
        self.warp_size = entry.kernel.warp or adapter.warp_size
        self.bindings = abi.bindings + (tables is not None)
        self._uses_warps = entry.kernel.warp is not None or bool(entry.features & {Feature.WARPS, Feature.MATRIX_UNITS})
        self._is_fixed = entry.kernel.block is not None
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
        pushed = round_up(abi.block_bytes, 4) if abi.uses_push_constants else 0
        ranges = [vk.VkPushConstantRange(stage, 0, pushed)] if pushed else []
        request = vk.VkPipelineLayoutCreateInfo(pSetLayouts=[self._set_layout], pPushConstantRanges=ranges)
        self.layout = vk.vkCreatePipelineLayout(device, request, None)
        owned.callback(vk.vkDestroyPipelineLayout, device, self.layout, None)

    def pipeline(self, block: ir.Shape) -> Any:
        if block not in self._pipelines:
            self._pipelines[block] = self._create_pipeline(block)
            self._owned.callback(self._vk.vkDestroyPipeline, self._device, self._pipelines[block], None)
        return self._pipelines[block]

    def _create_pipeline(self, block: ir.Shape) -> Any:
        vk, adapter = self._vk, self._adapter
        sizes = vk.ffi.new("uint32_t[]", block)
        entries = [vk.VkSpecializationMapEntry(axis, 4 * axis, 4) for axis in range(3)]
        constants = vk.VkSpecializationInfo(pMapEntries=entries, dataSize=vk.ffi.sizeof(sizes), pData=sizes)
        flags, width = 0, None
        if self._uses_warps and adapter.can_choose_warp_size:
            width = vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(requiredSubgroupSize=self.warp_size)
        # Vulkan allows the request only where the block's x side alone is a whole number of subgroups.
        # A fixed block that uses warps is declared flat, so that it is.
        is_whole = self._is_fixed or block[0] % self.warp_size == 0
        if self._uses_warps and "fullSubgroups" in adapter.supported and is_whole:
            flags = _REQUIRE_FULL_SUBGROUPS
        stage = vk.VkPipelineShaderStageCreateInfo(
            pNext=width,
            flags=flags,
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT,
            module=self._module,
            pName="main",
            pSpecializationInfo=constants,
        )
        request = vk.VkComputePipelineCreateInfo(stage=stage, layout=self.layout)
        return vk.vkCreateComputePipelines(self._device, vk.VK_NULL_HANDLE, 1, request, None)[0]

    def descriptor_set(self, buffers: Sequence[Any], owned: ExitStack) -> Any:
        """Binds `buffers` in order, until `owned` closes."""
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
