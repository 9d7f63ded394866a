"""Defines the benchmarks of the plain kernels in `kernels/`, which have one element a thread, and their torch peers."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import torch
from torch.nn import functional

import sarekc
from benchmarks.measure import KERNELS
from benchmarks.workloads import ELEMENTS, SIDE


@dataclass(frozen=True)
class Plain:
    """A kernel of a file, and its arguments. `peer` takes the same arguments, and writes the same ones."""

    title: str
    file: str
    kernel: str
    arguments: tuple
    peer: Callable[..., object]

    def load(self, device: str, optimise: bool = True):
        program = sarekc.load(KERNELS / f"{self.file}.sarek", device=device, kernel=self.kernel, optimise=optimise)
        return program.device, program[self.kernel]

    def results(self, job: Callable[..., object]) -> list:
        """What a job leaves in a copy of the arguments."""
        copies = [each.clone() if torch.is_tensor(each) else each for each in self.arguments]
        job(*copies)
        return copies

    def seconds_elsewhere(self, device_name: str, expected: list) -> float:
        """Checks and times the kernel on a device that cannot use torch's memory."""
        device, routine = self.load(device_name)
        placed = [device.upload(each.cpu()) if torch.is_tensor(each) else each for each in self.arguments]
        routine(*placed)
        for parameter, buffer, wanted in zip(routine.parameters, placed, expected, strict=True):
            if parameter.name in routine.written:
                found = torch.from_numpy(buffer.read().view("u1")).cuda().view(wanted.dtype)
                torch.testing.assert_close(found.view(wanted.shape), wanted)
        return median(time for _ in range(5) for time in routine.time(*placed, repeats=10))


def _normal(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(*shape, device="cuda", dtype=dtype)


def _bytes(*shape: int) -> torch.Tensor:
    return torch.randint(256, shape, device="cuda", dtype=torch.uint8)


def _add(title: str, kernel: str, dtype: torch.dtype) -> Plain:
    vectors = tuple(_normal(ELEMENTS, dtype=dtype) for _ in range(3))
    return Plain(title, "simple", kernel, vectors, lambda a, b, c: torch.add(a, b, out=c))


def relu() -> Plain:
    vectors = _normal(ELEMENTS), _normal(ELEMENTS)
    return Plain("relu", "simple", "relu", vectors, lambda a, c: torch.clamp(a, min=0, out=c))


def invert() -> Plain:
    vectors = _bytes(ELEMENTS), _bytes(ELEMENTS)
    return Plain("uint8 invert", "simple", "invert", vectors, lambda a, c: torch.bitwise_not(a, out=c))


def swiglu() -> Plain:
    def peer(gate, up, out):
        out.copy_(functional.silu(gate.float()) * up.float())

    vectors = tuple(_normal(8192, 14336, dtype=torch.bfloat16) for _ in range(3))
    return Plain("bfloat16 SwiGLU", "swiglu", "swiglu", vectors, peer)


def rope() -> Plain:
    def peer(x, cosines, sines, out, seq, heads):
        (a, b), c, s = x.float().chunk(2, -1), cosines[:, None], sines[:, None]
        out.copy_(torch.cat([(a * c - b * s).half(), (b * c + a * s).half()], -1))

    x, out = (_normal(8, 4096, 32, 128, dtype=torch.float16) for _ in range(2))
    angles = _normal(4096, 64)
    return Plain("float16 RoPE", "rope", "rope", (x, angles.cos(), angles.sin(), out, 4096, 32), peer)


def adamw() -> Plain:
    def peer(p, g, m, v, lr, beta1, beta2, eps, decay, bias1, bias2):
        m.lerp_(g, 1 - beta1)
        v.mul_(beta2).addcmul_(g, g, value=1 - beta2)
        p.mul_(1 - lr * decay).sub_(lr * (m / bias1) / ((v / bias2).sqrt() + eps))

    p, g, m, v = (_normal(ELEMENTS // 2) for _ in range(4))
    return Plain("AdamW", "adamw", "adamw", (p, g, m, v.abs() + 0.1, 1e-3, 0.9, 0.999, 1e-8, 0.01, 0.65, 0.01), peer)


def bias_gelu() -> Plain:
    def peer(x, bias, out):
        out.copy_(functional.gelu(x.float() + bias.float()))

    x, bias, out = (_normal(*shape, dtype=torch.bfloat16) for shape in [(8192, 14336), (14336,), (8192, 14336)])
    return Plain("bfloat16 bias and GELU", "patterns", "bias_gelu", (x, bias, out), peer)


def narrow() -> Plain:
    vectors = _normal(ELEMENTS), _normal(ELEMENTS, dtype=torch.bfloat16)
    return Plain("float32 to bfloat16", "patterns", "narrow", vectors, lambda x, out: out.copy_(x))


def grey() -> Plain:
    def peer(rgb, out):
        red, green, blue = rgb.int().unbind(-1)
        out.copy_((77 * red + 150 * green + 29 * blue) >> 8)

    return Plain("RGB to grey", "patterns", "grey", (_bytes(ELEMENTS // 2, 3), _bytes(ELEMENTS // 2)), peer)


def dequantise() -> Plain:
    def peer(packed, scales, out):
        weights = torch.stack([packed & 15, packed >> 4], -1).view(-1, 32)
        out.copy_((weights.float() - 8) * scales.float())

    rows = ELEMENTS // 32
    vectors = _bytes(rows, 16), _normal(rows, 1, dtype=torch.float16), _normal(rows, 32, dtype=torch.float16)
    return Plain("4-bit weights to float16", "patterns", "dequantise", vectors, peer)


def embed() -> Plain:
    def peer(ids, table, out, width):
        torch.index_select(table, 0, ids, out=out)

    ids = torch.randint(65536, (32768,), device="cuda", dtype=torch.int32)
    table, out = (_normal(rows, 4096, dtype=torch.float16) for rows in (65536, 32768))
    return Plain("embedding lookup", "patterns", "embed", (ids, table, out, 4096), peer)


def laplacian() -> Plain:
    def peer(v, out, width, height):
        out[1:-1, 1:-1] = v[1:-1, :-2] + v[1:-1, 2:] + v[:-2, 1:-1] + v[2:, 1:-1] - 4 * v[1:-1, 1:-1]

    side = SIDE // 2
    return Plain(
        "5-point stencil", "patterns", "laplacian", (_normal(side, side), _normal(side, side), side, side), peer
    )


PLAIN: list[Callable[[], Plain]] = [
    lambda: _add("add", "add", torch.float32),
    relu,
    lambda: _add("float16 add", "add_half", torch.float16),
    invert,
    swiglu,
    rope,
    adamw,
    bias_gelu,
    narrow,
    grey,
    dequantise,
    embed,
    laplacian,
]
