"""HIP C++, for hipcc and for hiprtc. One file suits every AMD GPU: `warp_size` is read from `warpSize`.

A kernel that needs warps of 32 runs on a wavefront of 64 as its two halves. One that needs 64 cannot be compiled for
wavefronts of 32. Tiles and `Mma` use no matrix instructions.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sarekc.backends.entry_names import GENERATED_PREFIX, host_stub_name
from sarekc.backends.printer.source_file import Support
from sarekc.backends.target import Architecture, each_type
from sarekc.backends.targets.cuda.family import CudaFamily, atomic_carrier
from sarekc.backends.targets.hip.printer import RUNTIME_PREFIX, HipExpressions, HipNamer, HipStatements
from sarekc.ir.operators import AtomicOp, Place, ShuffleOp, VoteOp
from sarekc.ir.types import FLOATS, INTEGERS, Scalar
from sarekc.passes.legalise.atomics import lower_atomics
from sarekc.passes.legalise.fragments import lower_fragments
from sarekc.passes.manager import Pass, name_of
from sarekc.passes.tiles import TileDevice
from sarekc.passes.warp_size import fit_warp_size

# The generation, its version and its stepping, as in gfx90a or gfx1100, and then any features, as in :xnack-.
_ARCHITECTURE = re.compile(r"gfx(?P<generation>[89]|1[0-9])[0-9][0-9a-f](:\w+[+-])*")
_FIRST_WITH_32_LANES = 10


class Hip(CudaFamily):
    name = "hip"
    title = "HIP"
    extension = "hip"
    default_architecture = Architecture(
        "any",
        warp_sizes=(32, 64),
        max_shared_bytes=64 * 1024,
        sure_grid=(Scalar.INT32.highest, 65535, 65535),
        max_parameter_bytes=4096,
    )
    compiler = "hiprtc"

    # A table cannot hold a `__half`, and hiprtc has no type for bfloat16.
    scalars = {**CudaFamily.scalars, Scalar.FLOAT16: "_Float16", Scalar.BFLOAT16: "unsigned short"}
    constant_half = "({type}){value}"
    built_ins = {
        **CudaFamily.built_ins,
        # HIP's counts are unsigned, unlike CUDA's.
        **{("popcount", type_): f"(int)__popc{'ll' * (type_.bits == 64)}(%s)" for type_ in INTEGERS},
        **each_type(FLOATS, {name: Support("numbers", name) for name in ("expm1", "log1p")}),
    }
    fast_built_ins = {**CudaFamily.fast_built_ins, ("exp", Scalar.FLOAT32): "__expf"}
    bitcasts = {
        **CudaFamily.bitcasts,
        (Scalar.FLOAT16, Scalar.UINT16): "__builtin_bit_cast(unsigned short, %s)",
        (Scalar.UINT16, Scalar.FLOAT16): "__builtin_bit_cast(_Float16, %s)",
    }
    conversions = {
        (Scalar.FLOAT32, Scalar.FLOAT16): Support("numbers", "narrow_float16"),
        (Scalar.FLOAT16, Scalar.FLOAT32): "(float)%s",
    }
    places = {**CudaFamily.places, Place.WARP_SIZE: "warpSize"}
    atomics = {
        **CudaFamily.atomics,
        AtomicOp.LOAD: "__hip_atomic_load(%s, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)",
        AtomicOp.STORE: "__hip_atomic_store(%s, %s, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)",
    }
    shuffles = {ShuffleOp.INDEX: "__shfl"}
    votes = {VoteOp.ALL: "__all", VoteOp.ANY: "__any", VoteOp.BALLOT: "__ballot"}

    namer = HipNamer
    expression_printer = HipExpressions
    statement_printer = HipStatements

    def architecture_named(self, name: str) -> Architecture:
        if (parts := _ARCHITECTURE.fullmatch(name)) is None:
            return self.default_architecture
        is_narrow = int(parts["generation"]) >= _FIRST_WITH_32_LANES
        return replace(self.default_architecture, name=name, warp_sizes=(32,) if is_narrow else (32, 64))

    def passes(self) -> Sequence[Pass]:
        """The code does not depend on the architecture, so a file that is built for one is right for the others."""
        widths, passes = self.default_architecture.warp_sizes, list(super().passes())
        names = [name_of(step) for step in passes]
        # HIP's atomicSub negates its operand as a signed int, which may overflow.
        passes[names.index("lower_atomics")] = partial(lower_atomics, carrier=atomic_carrier, can_subtract=False)
        at = names.index("simplify")
        passes[at:at] = [partial(fit_warp_size, widths=widths), partial(lower_fragments, warp_sizes=widths)]
        return passes

    def tile_device(self) -> TileDevice:
        """The shuffles of a reduction stay within 32 lanes, so they suit either width."""
        most = self.architecture.max_shared_bytes
        return TileDevice(self.title, most // 2, most, lanes=self.architecture.warp_sizes[0])

    def entry_name(self, kernel: str, prefix: str) -> str:
        """hipcc gives the host's program a variable of this name, which must not replace a function of libc."""
        name = super().entry_name(kernel, prefix)
        return name if host_stub_name(name) == name and not RUNTIME_PREFIX.match(name) else GENERATED_PREFIX + name


TARGET = Hip
