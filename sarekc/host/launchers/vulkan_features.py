"""Lists what a shader may need of a Vulkan device, and finds what one does need.

The needs are read from the SPIR-V, so they cover native code, and a device is asked for nothing that is not used.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from sarekc.backends.output import EntryPoint, Feature
from sarekc.ir import nodes as ir
from sarekc.ir.operators import Space


class Switch(NamedTuple):
    """A feature that a host must enable: boolean number `member` of the structure whose `sType` is `structure`.

    That is a number because a host's Vulkan header may be older than the structure. If `version` is not None, the
    feature is also a member of that version's structure, such as `VkPhysicalDeviceVulkan12Features`.
    """

    name: str
    extension: str | None
    structure: int
    member: int
    version: int | None


def _members(structure: int, extension: str | None, version: int | None, **indices: int) -> Iterator[Switch]:
    return (Switch(name, extension, structure, index, version) for name, index in indices.items())


def _extension(name: str) -> Switch:
    return Switch(name, name, 0, 0, None)


SWITCHES = (
    *_members(1000059000, None, None, shaderFloat64=39, shaderInt64=40, shaderInt16=41),
    *_members(1000083000, None, 11, storageBuffer16BitAccess=0, uniformAndStorageBuffer16BitAccess=1),
    *_members(1000083000, None, 11, storagePushConstant16=2),
    *_members(1000177000, "VK_KHR_8bit_storage", 12, storageBuffer8BitAccess=0, uniformAndStorageBuffer8BitAccess=1),
    *_members(1000177000, "VK_KHR_8bit_storage", 12, storagePushConstant8=2),
    *_members(1000082000, "VK_KHR_shader_float16_int8", 12, shaderFloat16=0, shaderInt8=1),
    *_members(1000180000, "VK_KHR_shader_atomic_int64", 12, shaderBufferInt64Atomics=0, shaderSharedInt64Atomics=1),
    *_members(1000175000, "VK_KHR_shader_subgroup_extended_types", 12, shaderSubgroupExtendedTypes=0),
    *_members(1000211000, "VK_KHR_vulkan_memory_model", 12, vulkanMemoryModel=0, vulkanMemoryModelDeviceScope=1),
    *_members(1000225002, "VK_EXT_subgroup_size_control", 13, subgroupSizeControl=0, computeFullSubgroups=1),
    *_members(1000260000, "VK_EXT_shader_atomic_float", None, shaderBufferFloat32Atomics=0),
    *_members(1000260000, "VK_EXT_shader_atomic_float", None, shaderBufferFloat32AtomicAdd=1),
    *_members(1000260000, "VK_EXT_shader_atomic_float", None, shaderSharedFloat32Atomics=4),
    *_members(1000260000, "VK_EXT_shader_atomic_float", None, shaderSharedFloat32AtomicAdd=5),
    *_members(1000506000, "VK_KHR_cooperative_matrix", None, cooperativeMatrix=0),
    *_members(1000141000, "VK_KHR_shader_bfloat16", None, shaderBFloat16Type=0, shaderBFloat16CooperativeMatrix=2),
    _extension("VK_KHR_shader_non_semantic_info"),
    _extension("VK_KHR_portability_subset"),
)

# These are in the order of VkSubgroupFeatureFlagBits, and of their SPIR-V capabilities.
_SUBGROUP_OPERATIONS = tuple(
    f"subgroup{name}"
    for name in ["Basic", "Vote", "Arithmetic", "Ballot", "Shuffle", "ShuffleRelative", "Clustered", "Quad"]
)
PACKS_HALVES_EXACTLY, LOSES_VALUES_IN_LOOPS = "packsHalvesExactly", "losesValuesInLoops"
_FLOAT16_PRODUCTS, _BFLOAT16_PRODUCTS = "float16Products16x16x16", "bfloat16Products16x16x16"
PROPERTIES = (*_SUBGROUP_OPERATIONS, _FLOAT16_PRODUCTS, _BFLOAT16_PRODUCTS, PACKS_HALVES_EXACTLY, LOSES_VALUES_IN_LOOPS)
"""What a device has or lacks, whatever the host enables."""

_CAPABILITIES = {
    9: "shaderFloat16",
    10: "shaderFloat64",
    11: "shaderInt64",
    12: "shaderBufferInt64Atomics",
    22: "shaderInt16",
    39: "shaderInt8",
    **dict(enumerate(_SUBGROUP_OPERATIONS, 61)),
    4433: "storageBuffer16BitAccess",
    4434: "uniformAndStorageBuffer16BitAccess",
    4435: "storagePushConstant16",
    4448: "storageBuffer8BitAccess",
    4449: "uniformAndStorageBuffer8BitAccess",
    4450: "storagePushConstant8",
    5116: "shaderBFloat16Type",
    5118: "shaderBFloat16CooperativeMatrix",
    # Once the memory model is on, no shader of the device may use device scope without the second feature.
    5345: "vulkanMemoryModel vulkanMemoryModelDeviceScope",
    6022: "cooperativeMatrix vulkanMemoryModel vulkanMemoryModelDeviceScope",
    6033: "shaderBufferFloat32Atomics shaderBufferFloat32AtomicAdd shaderSharedFloat32Atomics "
    "shaderSharedFloat32AtomicAdd",
}
_UNDECLARED = {
    Feature.WARPS: "subgroupBasic",
    Feature.MATRIX_UNITS: _FLOAT16_PRODUCTS,
    Feature.BFLOAT16_MATRIX_UNITS: _BFLOAT16_PRODUCTS,
    Feature.PRINTF: "VK_KHR_shader_non_semantic_info",
}
_HEADER_WORDS = 5
_OP_CAPABILITY = 2 << 16 | 17


def needs_of(entry: EntryPoint, spirv: bytes) -> set[str]:
    """The names of the `SWITCHES` and `PROPERTIES` without which a module of this entry cannot run."""
    needs = {name for capability in _capabilities(spirv) for name in _CAPABILITIES.get(capability, "").split()}
    needs |= {name for feature, name in _UNDECLARED.items() if feature in entry.features}
    if has_shared_64_bit_atomics(entry.kernel):
        needs.add("shaderSharedInt64Atomics")
    return needs


def has_shared_64_bit_atomics(kernel: ir.Kernel) -> bool:
    atomics = kernel.inventory.of(ir.Atomic)
    return any(atomic.memory.space is Space.SHARED and atomic.cell_type.bits == 64 for atomic in atomics)


def _capabilities(spirv: bytes) -> Iterator[int]:
    """A module's first instructions declare them, each in two words."""
    offset = 4 * _HEADER_WORDS
    while (instruction := struct.unpack_from("<II", spirv, offset))[0] == _OP_CAPABILITY:
        yield instruction[1]
        offset += 8
