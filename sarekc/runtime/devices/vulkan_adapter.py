"""Queries a Vulkan physical device's capabilities, and opens it with every feature that generated code may need."""

from typing import Any

import numpy as np

from sarekc.backends.output import Feature
from sarekc.frozen import frozen
from sarekc.runtime.device import INT32_MAX, Limits
from sarekc.runtime.devices.known_faults import may_limit_loops


def api_version(minor: int) -> int:
    return 1 << 22 | minor << 12


@frozen
class _FeatureStructure:
    """A description of one Vulkan feature structure.

    Each consists of `sType`, `pNext` and a row of booleans, so it can be built even if the Python binding does not know
    it. In `members`, a `-` marks a feature that is left disabled.
    """

    type: int
    extension: str
    members: str
    core_since: int | None = None


_STRUCTURES = (
    _FeatureStructure(1000083000, "VK_KHR_16bit_storage", "storageBuffer16 uniform16 pushConstant16 -", 1),
    _FeatureStructure(1000177000, "VK_KHR_8bit_storage", "storageBuffer8 uniform8 pushConstant8", 2),
    _FeatureStructure(1000082000, "VK_KHR_shader_float16_int8", "float16 int8", 2),
    _FeatureStructure(1000180000, "VK_KHR_shader_atomic_int64", "bufferInt64Atomics sharedInt64Atomics", 2),
    _FeatureStructure(1000175000, "VK_KHR_shader_subgroup_extended_types", "subgroupExtendedTypes", 2),
    _FeatureStructure(1000211000, "VK_KHR_vulkan_memory_model", "memoryModel memoryModelDeviceScope -", 2),
    _FeatureStructure(1000225002, "VK_EXT_subgroup_size_control", "subgroupSizeControl fullSubgroups", 3),
    _FeatureStructure(1000413000, "VK_KHR_maintenance4", "maintenance4", 3),
    _FeatureStructure(
        1000260000,
        "VK_EXT_shader_atomic_float",
        "buffer32 bufferAdd32 buffer64 bufferAdd64 shared32 sharedAdd32 shared64 sharedAdd64 - - - -",
    ),
    _FeatureStructure(1000336000, "VK_KHR_workgroup_memory_explicit_layout", "layout - layout8 layout16"),
    _FeatureStructure(1000506000, "VK_KHR_cooperative_matrix", "cooperativeMatrix -"),
    _FeatureStructure(1000141000, "VK_KHR_shader_bfloat16", "bfloat16 - bfloat16CooperativeMatrix"),
)
_PLAIN_EXTENSIONS = ("VK_KHR_shader_non_semantic_info", "VK_KHR_portability_subset")
_CORE_MEMBERS = ("shaderFloat64", "shaderInt64", "shaderInt16")
_MESA, _NVIDIA = 0x10005, 0x10DE
_MATRIX_PROPERTIES = 1000506001
# The members of VkCooperativeMatrixPropertiesKHR for the products that `Mma` uses: M, N and K; the types of A, B, C and
# the result, where 1 is float32; no saturation; and subgroup scope.
_TILE_PRODUCTS = {
    (16, 16, 16, half, half, 1, 1, 0, 3): name for name, half in (("float16Tiles", 0), ("bfloat16Tiles", 1000141000))
}
_NEEDS = {
    Feature.FLOAT64: "shaderFloat64",
    Feature.INT64: "shaderInt64",
    Feature.STORAGE_8BIT: "storageBuffer8",
    Feature.STORAGE_16BIT: "storageBuffer16",
    Feature.FLOAT16: "float16",
    Feature.INT64_ATOMICS: "bufferInt64Atomics",
    Feature.FLOAT32_ATOMIC_ADD: "bufferAdd32 sharedAdd32",
    Feature.WARPS: "subgroups",
    Feature.NATIVE_WARPS: "subgroups",
    Feature.MATRIX_UNITS: "cooperativeMatrix memoryModel float16Tiles",
    Feature.BFLOAT16_MATRIX_UNITS: "bfloat16CooperativeMatrix bfloat16Tiles",
    Feature.PRINTF: "VK_KHR_shader_non_semantic_info",
}


class Adapter:
    """A physical device and its capabilities. `supported` names the extensions and features above that it has."""

    def __init__(self, vk: Any, instance: Any, physical: Any) -> None:
        self._vk, self.physical = vk, physical
        basics = vk.vkGetPhysicalDeviceProperties(physical)
        limits = basics.limits
        self.name: str = basics.deviceName
        self.version: int = basics.apiVersion
        self.is_lavapipe = basics.vendorID == _MESA and self.name.startswith("llvmpipe")
        # Version 22.3 reports 0.0.1.
        self.may_limit_loops = self.is_lavapipe and may_limit_loops(basics.driverVersion >> 22)
        # Vulkan leaves the rounding of packHalf2x16 open. NVIDIA's own driver is known to round to nearest even.
        self.packs_halves_exactly = basics.vendorID == _NVIDIA and "NVK" not in self.name
        self.is_discrete = basics.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
        self.is_gpu = basics.deviceType != vk.VK_PHYSICAL_DEVICE_TYPE_CPU
        self.seconds_per_tick: float = limits.timestampPeriod / 1e9
        self.limits = Limits(
            threads=limits.maxComputeWorkGroupInvocations,
            block=tuple(limits.maxComputeWorkGroupSize),
            grid=tuple(limits.maxComputeWorkGroupCount),
            shared_bytes=limits.maxComputeSharedMemorySize,
            vector_bytes=limits.maxStorageBufferRange,
            vectors=limits.maxPerStageDescriptorStorageBuffers,
            tensor_offset=INT32_MAX,
            tensor_span=INT32_MAX,
        )
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(physical)
        self.queue_family = next(i for i, each in enumerate(families) if each.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
        self.timestamp_bits: int = families[self.queue_family].timestampValidBits
        memory = vk.vkGetPhysicalDeviceMemoryProperties(physical)
        self._memory_flags = [memory.memoryTypes[index].propertyFlags for index in range(memory.memoryTypeCount)]
        self._ask_features()
        self._ask_subgroups()
        if "cooperativeMatrix" in self.supported:
            self._ask_matrices(instance)
        self.features = frozenset(feature for feature, needs in _NEEDS.items() if self.supported >= set(needs.split()))

    def _ask_features(self) -> None:
        vk, ffi = self._vk, self._vk.ffi
        present = {each.extensionName for each in vk.vkEnumerateDeviceExtensionProperties(self.physical, None)}
        self._extensions = [name for name in _PLAIN_EXTENSIONS if name in present]
        self._features = ffi.new("VkPhysicalDeviceFeatures2*", [vk.VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2])
        self._chain: list[tuple[Any, list[str]]] = []
        header_words = ffi.sizeof("VkBaseOutStructure") // 4
        for structure in _STRUCTURES:
            if structure.core_since is None or self.version < api_version(structure.core_since):
                if structure.extension not in present:
                    continue
                self._extensions.append(structure.extension)
            members = structure.members.split()
            words = ffi.new("uint32_t[]", header_words + len(members) + 1)
            header = ffi.cast("VkBaseOutStructure*", words)
            header.sType, header.pNext = structure.type, self._features.pNext
            self._features.pNext = header
            self._chain.append((words, members))
        vk.vkGetPhysicalDeviceFeatures2(self.physical, self._features)

        # Reuse the query's result as the request, without the features that cost speed, such as robust buffer access.
        core = {name: getattr(self._features.features, name) for name in _CORE_MEMBERS}
        self._features.features = vk.VkPhysicalDeviceFeatures(**core)
        self.supported = {*self._extensions, *(name for name, is_there in core.items() if is_there)}
        for words, members in self._chain:
            for index, member in enumerate(members, header_words):
                if member == "-":
                    words[index] = 0
                elif words[index]:
                    self.supported.add(member)

    def _ask_subgroups(self) -> None:
        vk = self._vk
        control = vk.VkPhysicalDeviceSubgroupSizeControlProperties()
        has_control = "subgroupSizeControl" in self.supported
        subgroups = vk.VkPhysicalDeviceSubgroupProperties(pNext=control if has_control else None)
        vk.vkGetPhysicalDeviceProperties2(self.physical, vk.VkPhysicalDeviceProperties2(pNext=subgroups))
        operations = sum(
            getattr(vk, f"VK_SUBGROUP_FEATURE_{name}_BIT") for name in ("BASIC", "VOTE", "BALLOT", "SHUFFLE")
        )
        if subgroups.supportedOperations & operations == operations:
            self.supported.add("subgroups")
        self.warp_size: int = subgroups.subgroupSize
        can_choose = bool(control.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT)
        self.warp_sizes = [self.warp_size]
        self._most_sized_subgroups: int = control.maxComputeWorkgroupSubgroups if can_choose else 0
        if can_choose:
            powers = (1 << power for power in range(8))
            self.warp_sizes = [size for size in powers if control.minSubgroupSize <= size <= control.maxSubgroupSize]

    def _ask_matrices(self, instance: Any) -> None:
        """Queries the supported matrix shapes. Lavapipe 26.2, for example, has the extension but no 16 by 16 shape."""
        ffi = self._vk.ffi
        address = self._vk.lib.vkGetInstanceProcAddr(instance, b"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
        ask, count = ffi.cast("VkResult(*)(VkPhysicalDevice, uint32_t*, void*)", address), ffi.new("uint32_t*")
        ask(self.physical, count, ffi.NULL)
        # The Python binding does not know this structure.
        layout = np.dtype([("type", np.uint32), ("next", np.uintp), ("members", np.uint32, 9)], align=True)
        products = np.zeros(count[0], layout)
        products["type"] = _MATRIX_PROPERTIES
        ask(self.physical, count, ffi.from_buffer(products.view(np.uint8)))
        offered = set(map(tuple, products["members"].tolist()))
        self.supported.update(name for product, name in _TILE_PRODUCTS.items() if product in offered)

    def most_sized_threads(self, warp_size: int) -> int:
        """Returns the largest block for which a pipeline may require this subgroup size, or 0 if it cannot."""
        return warp_size * self._most_sized_subgroups

    def memory_type(self, allowed: int, *choices: int) -> int:
        """Returns the first `allowed` memory type that has the flags of a choice, trying the choices in order."""
        return next(
            index
            for wanted in choices
            for index, flags in enumerate(self._memory_flags)
            if allowed >> index & 1 and flags & wanted == wanted
        )

    def create_device(self) -> Any:
        vk = self._vk
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.queue_family, queueCount=1, pQueuePriorities=[1.0])
        request = vk.VkDeviceCreateInfo(
            pNext=self._features, pQueueCreateInfos=[queue], ppEnabledExtensionNames=self._extensions or None
        )
        return vk.vkCreateDevice(self.physical, request, None)
