"""Defines the benchmarks of the examples that use tiles, with everything that each is timed beside."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks import baselines, triton_kernels
from benchmarks.workloads import ELEMENTS, SIDE, Workload, blank, random

ROW = 4096
SQUARE = 4096
ATTENTION = 4, 32, 4096, 128


@dataclass(frozen=True)
class Rival:
    """The fastest of `jobs` counts. `threshold` is the lowest acceptable speed relative to it."""

    name: str
    jobs: list[Callable[[], object]]
    threshold: float = 0.0


@dataclass(frozen=True)
class TileWorkload:
    """`hand_tuned` names a kernel in `kernels/hand_tuned/`, which takes `sizes` after the same tensors.

    `portable_threshold` is the lowest acceptable speed through Vulkan and OpenCL, relative to CUDA.
    """

    example: str
    kernel: str
    workload: Workload
    rivals: list[Rival] = field(default_factory=list)
    hand_tuned: str | None = None
    sizes: tuple[int, ...] = ()
    portable_threshold: float = 0.0


def _normal(seed: int, dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return random(torch.Size(shape).numel(), seed, dtype).view(shape)


def matmul(
    title: str, dtype: torch.dtype, sides: tuple[int, int, int], threshold: float, is_transposed: bool = False
) -> TileWorkload:
    torch.backends.cuda.matmul.allow_tf32 = False
    (m, n, k), is_single = sides, dtype is torch.float32
    a, b, c = (
        _normal(1, dtype, m, k),
        _normal(2, dtype, *((n, k) if is_transposed else (k, n))),
        blank(m * n).view(m, n),
    )
    right = b.t() if is_transposed else b
    workload = Workload(
        title,
        (a, b, c),
        c,
        lambda: a.double() @ right.double(),
        2 * m * n * k,
        "cuBLAS",
        lambda: torch.mm(a, right, **({} if is_single else {"out_dtype": torch.float32})),
        threshold,
        tolerance=2e-4 if is_single else 1e-3,
        unit="TFLOP/s",
    )
    must_lead_triton = m == n == k and not is_single
    rivals = [Rival("Triton", triton_kernels.product(a, b, c, is_transposed), float(must_lead_triton))]
    example = "matmul_transposed" if is_transposed else "matmul"
    hand_tuned = {torch.float32: "matmul", torch.float16: "matmul_f16"}.get(dtype)
    kernel = f"{example}_{str(dtype).removeprefix('torch.')}"
    return TileWorkload(example, kernel, workload, rivals, hand_tuned, sides, 0.80 if is_single else 0.0)


def linear() -> TileWorkload:
    x, w = _normal(1, torch.float16, SQUARE, SQUARE), _normal(2, torch.float16, SQUARE, SQUARE) / SQUARE**0.5
    bias, out = _normal(3, torch.float16, SQUARE), blank(SQUARE**2, torch.float16).view(SQUARE, SQUARE)

    def layer(x, w, bias):
        return functional.gelu(functional.linear(x, w, bias))

    workload = Workload(
        "linear layer with GELU",
        (x, w, bias, out),
        out,
        lambda: layer(x.double(), w.double(), bias.double()),
        2 * SQUARE**3,
        "torch.compile",
        partial(torch.compile(layer), x, w, bias),
        1.00,
        tolerance=5e-3,
        rounding=3e-3,
        unit="TFLOP/s",
    )
    return TileWorkload("linear", "linear", workload, [Rival("Triton", triton_kernels.product(x, w, out, True, bias))])


def attention() -> TileWorkload:
    q, k, v = (_normal(seed, torch.float16, *ATTENTION) for seed in (1, 2, 3))
    out, (_, _, positions, depth) = torch.zeros_like(q), ATTENTION

    def through(backend: SDPBackend) -> torch.Tensor:
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    def one_head(q, k, v):
        is_later = torch.ones(positions, positions, dtype=torch.bool, device=q.device).triu(1)
        return (q @ k.t() / depth**0.5).masked_fill(is_later, -torch.inf).softmax(1) @ v

    def reference():
        heads = zip(*(each.flatten(0, 1) for each in (q, k, v)), strict=True)
        return torch.stack([one_head(*(each.double() for each in head)) for head in heads])

    workload = Workload(
        "causal attention",
        (q, k, v, out),
        out,
        reference,
        2 * q.numel() * positions,
        "cuDNN",
        partial(through, SDPBackend.CUDNN_ATTENTION),
        0.0,
        tolerance=3e-2,
        rounding=2e-3,
        unit="TFLOP/s",
    )
    flash = Rival("torch's flash", [partial(through, SDPBackend.FLASH_ATTENTION)])
    return TileWorkload(
        "attention", "attention", workload, [Rival("Triton", triton_kernels.attention(q, k, v, out), 1.00), flash]
    )


def _by_rows(name: str, function, tolerance: float, *others: torch.Tensor) -> TileWorkload:
    x, out = random(ELEMENTS).view(-1, ROW), blank(ELEMENTS).view(-1, ROW)
    workload = Workload(
        name.replace("_", " "),
        (x, *others, out),
        out,
        lambda: function(*(each.double() for each in (x, *others))),
        8 * ELEMENTS,
        "torch.compile",
        partial(torch.compile(function), x, *others),
        0.98,
        tolerance=tolerance,
    )
    rivals = [Rival("Triton", getattr(triton_kernels, name)(x, *others, out))]
    return TileWorkload(name, name, workload, rivals, portable_threshold=0.93)


def softmax() -> TileWorkload:
    return _by_rows("softmax", lambda x: x.softmax(1), 2e-4)


def layer_norm() -> TileWorkload:
    def function(x, gain, bias):
        return functional.layer_norm(x, (ROW,), gain, bias)

    return _by_rows("layer_norm", function, 1e-5, random(ROW, 1), random(ROW, 2))


def transpose() -> TileWorkload:
    x, out = random(ELEMENTS).view(SIDE, SIDE), blank(ELEMENTS).view(SIDE, SIDE)
    workload = Workload("transpose", (x, out), out, x.t, 8 * ELEMENTS, "copy", lambda: out.copy_(x), 0.90, tolerance=0)
    by_hand = Rival("hand-written CUDA", [lambda: baselines.call("hand_written_transpose", x, out, SIDE)], 0.98)
    return TileWorkload("transpose", "transpose", workload, [by_hand], portable_threshold=0.93)


TILE_WORKLOADS: dict[str, Callable[[], TileWorkload]] = {
    "matmul": lambda: matmul("float16 matmul, 4,096", torch.float16, (SQUARE,) * 3, 0.95),
    "large": lambda: matmul("float16 matmul, 8,192", torch.float16, (2 * SQUARE,) * 3, 0.95),
    "transposed": lambda: matmul("bfloat16 matmul, B transposed", torch.bfloat16, (SQUARE,) * 3, 0.95, True),
    "ragged": lambda: matmul(
        "float16 matmul, 4,000 by 4,104 by 4,072", torch.float16, (SQUARE - 96, SQUARE + 8, SQUARE - 24), 0.85
    ),
    "linear": linear,
    "float32": lambda: matmul("float32 matmul, 4,096", torch.float32, (SQUARE,) * 3, 0.90),
    "attention": attention,
    "softmax": softmax,
    "layer_norm": layer_norm,
    "transpose": transpose,
}
