"""A device that runs what hiprtc makes of generated HIP on the CPU, up to the choice of instructions.

hiprtc gives optimised LLVM bitcode, in which HIP's real header and AMD's maths library have had their effect. Its text
is edited to suit the CPU, and `stubs/hip/amdgcn.cpp` supplies the GPU's intrinsics. So this finds what the stub header
cannot: a built-in whose type or meaning is not CUDA's, and undefined behaviour that AMD's optimiser makes use of.
"""

import ctypes
import re
import subprocess
from dataclasses import replace
from functools import cache

import mpmath
import pytest

from sarekc.runtime.compilers import hiprtc
from tests.support.cpu import AMD_ARCHITECTURES, HEADERS, HipOnCpu, build_library, launcher

# The CPU's compiler only chooses instructions. Like the GPU's, it fuses where the bitcode allows that.
FLAGS = ("-x", "ir", "-Xclang", "-disable-llvm-passes", "-march=native", "-ffp-contract=on", "-Wl,-Bsymbolic,-z,now")
# In the order of LLVM's numbers for them, which start at 0 and at 32.
FLOAT_TESTS = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true"
INTEGER_TESTS = "eq ne ugt uge ult ule sgt sge slt sle"
TESTS = dict([*enumerate(FLOAT_TESTS.split()), *enumerate(INTEGER_TESTS.split(), 32)])

EDITS = (
    # What only the GPU has. The two names that vary from run to run go too, so that the cache can find the library.
    (r"(?m)^(source_filename|target |attributes |@__hip_cuid|@llvm.compiler.used).*", ""),
    (r'(, )? ?addrspace\(\d\)| syncscope\("[-\w]+"\)| amdgpu_kernel| immarg| #\d+(?=[ ,\n])', ""),
    (r"\baddrspacecast\b", "bitcast"),
    (r'"=v,0"', '"=r,0"'),
    # With these, a value could be carried across a switch to another thread.
    (r" noalias(?=[ ,])", ""),
    (r"(?m)^(?=  (%\d+ = )?(atomicrmw|cmpxchg|load atomic|store atomic|fence) )", "  call void @amdgcn_give_way()\n"),
    (r"@llvm\.(trap|canonicalize)\b", r"@llvm.amdgcn.\1"),
    # A vote on `true` has become a read of the mask of the running lanes.
    (r"@llvm\.read_register\.(i\d\d)\(metadata !\d+\)", r"@amdgcn_votes_\1(i1 zeroext true)"),
    (r"(?m)^declare .*@llvm\.amdgcn\.[if]cmp\..*", ""),
)
VOTE = re.compile(r"%(\d+) = .*? (i32|i64) @llvm\.amdgcn\.([if]cmp)\.\S+\((\w+) (\S+), \w+ (\S+), i32 (\d+)\).*")
DECLARATIONS = """
@amdgcn_wavefront = external global i32
declare void @amdgcn_give_way()
declare i32 @amdgcn_votes_i32(i1 zeroext)
declare i64 @amdgcn_votes_i64(i1 zeroext)
"""


@cache
def intrinsics():
    launcher()
    with mpmath.workprec(2000):
        bits = f"{int(mpmath.ldexp(2 / mpmath.pi, 1201)):b}"
    source = HEADERS / "hip" / "amdgcn.cpp"
    flags = [f"-I{HEADERS}", f'-DBITS_OF_2_OVER_PI="{bits}"']
    return build_library(source.read_text(), flags, source.name, ctypes.RTLD_GLOBAL)


def for_the_cpu(text):
    def compare_then_vote(call):
        number, result, kind, type_, left, right, test = call.groups()
        return (
            f"%vote.{number} = {kind} {TESTS[int(test)]} {type_} {left}, {right}\n"
            f"  %{number} = call {result} @amdgcn_votes_{result}(i1 zeroext %vote.{number})"
        )

    for pattern, replacement in EDITS:
        text = re.sub(pattern, replacement, text)
    text = VOTE.sub(compare_then_vote, text)
    return re.sub(r"@llvm\.(amdgcn[.\w]+)", lambda name: "@" + name[1].replace(".", "_"), text) + DECLARATIONS


def caller(text, name, wavefront):
    """A function that calls a kernel from a table of pointers to its arguments."""
    signature = re.search(rf"(?m)^define .*? @{name}\((.*?(?:%\d+)?)\)[^%]*$", text)[1]
    lines, arguments = [f"store i32 {wavefront}, ptr @amdgcn_wavefront"], []
    for index, parameter in enumerate(re.findall(r"(?:, )?(.*?) %\d+", signature)):
        type_ = re.match(r"<.*?>|\S+", parameter)[0]
        lines.append(f"%slot{index} = getelementptr ptr, ptr %table, i64 {index}")
        lines.append(f"%address{index} = load ptr, ptr %slot{index}")
        if "byref" in parameter:
            arguments.append(f"ptr %address{index}")
        else:
            lines.append(f"%value{index} = load {type_}, ptr %address{index}, align 1")
            arguments.append(f"{type_} {' '.join(re.findall('signext|zeroext', parameter))} %value{index}")
    lines += [f"call void @{name}({', '.join(arguments)})", "ret void"]
    return f"define void @stub_run_{name}(ptr %table) {{\n" + "\n".join(lines) + "\n}\n"


class HipBitcode(HipOnCpu):
    def __init__(self, warp_size):
        super().__init__(warp_size)
        self.name, self.description = f"hip{warp_size}_bitcode", f"hiprtc's bitcode on the CPU, with {warp_size} lanes"

    def compile(self, file):
        if re.search(r"\bprintf\(", file.text):
            pytest.skip("AMD's printf needs AMD's runtime")
        intrinsics()
        relocatable = replace(file, options=(*file.options, hiprtc.RELOCATABLE))
        bitcode, _ = hiprtc.compile_hip(relocatable, AMD_ARCHITECTURES[self.warp_size][-1])
        listing = subprocess.run(["llvm-dis-19"], input=bitcode, capture_output=True, check=True).stdout
        text = for_the_cpu(listing.decode())
        callers = "".join(caller(text, entry.name, self.warp_size) for entry in file.entry_points)
        return build_library(text + callers, FLAGS, file.name)
