"""The Triton kernels that the tile examples are timed beside.

Each function gives one job for each of a few configurations that are known to be good, and the fastest of them counts.
Products and attention load through tensor descriptors, which are tensor maps on Hopper.
"""

from collections.abc import Callable
from functools import partial

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

Jobs = list[Callable[[], None]]


@triton.jit
def _finished(bias, n, left, total):
    if bias is not None:
        j = left + tl.arange(0, total.shape[1])[None, :]
        total += tl.load(bias + j, j < n).to(tl.float32)
        total = 0.5 * total * (1 + tl.erf(total * 0.70710678))
    return total


@triton.jit
def _one_tile(a, b, m, n, k, tile, cols: tl.constexpr, is_transposed: tl.constexpr):
    rows: tl.constexpr = a.block_shape[0]
    inner: tl.constexpr = a.block_shape[1]
    # Tiles go in bands of eight rows, so that those in flight share their operands in the L2 cache.
    band, place = tile // (8 * tl.cdiv(n, cols)), tile % (8 * tl.cdiv(n, cols))
    height = tl.minimum(tl.cdiv(m, rows) - 8 * band, 8)
    top, left = rows * (8 * band + place % height), cols * (place // height)
    total = tl.zeros((rows, cols), tl.float32)
    for step in range(tl.cdiv(k, inner)):
        right = b.load([left, step * inner]).T if is_transposed else b.load([step * inner, left])
        total = tl.dot(a.load([top, step * inner]), right, total, input_precision="ieee")
    return top, left, total


@triton.jit
def _product(a, b, bias, c, m, n, k, tiles, cols: tl.constexpr, is_transposed: tl.constexpr, repeats: tl.constexpr):
    if repeats:
        for tile in tl.range(tl.program_id(0), tiles, tl.num_programs(0), flatten=True):
            top, left, total = _one_tile(a, b, m, n, k, tile, cols, is_transposed)
            # The next tile is already loading, which leaves shared memory for half of this one at a time.
            first, second = tl.split(total.reshape(total.shape[0], 2, cols // 2).permute(0, 2, 1))
            c.store([top, left], _finished(bias, n, left, first).to(c.dtype))
            c.store([top, left + cols // 2], _finished(bias, n, left + cols // 2, second).to(c.dtype))
    else:
        top, left, total = _one_tile(a, b, m, n, k, tl.program_id(0), cols, is_transposed)
        i, j = top + tl.arange(0, total.shape[0])[:, None], left + tl.arange(0, cols)[None, :]
        tl.store(c + i * n + j, _finished(bias, n, left, total).to(c.dtype.element_ty), (i < m) & (j < n))


def product(a, b, c, is_transposed: bool = False, bias=None) -> Jobs:
    """With a bias, it is a linear layer with GELU."""
    (m, n), k = c.shape, a.shape[1]

    def launch(rows: int, cols: int, inner: int, warps: int, stages: int, is_persistent: bool = False) -> None:
        left = TensorDescriptor.from_tensor(a, [rows, inner])
        right = TensorDescriptor.from_tensor(b, [cols, inner] if is_transposed else [inner, cols])
        result = TensorDescriptor.from_tensor(c, [rows, cols // 2]) if is_persistent else c
        tiles = triton.cdiv(m, rows) * triton.cdiv(n, cols)
        blocks = min(tiles, torch.cuda.get_device_properties(0).multi_processor_count) if is_persistent else tiles
        arguments = left, right, bias, result, m, n, k, tiles, cols, is_transposed, is_persistent
        _product[(blocks,)](*arguments, num_warps=warps, num_stages=stages)

    if a.dtype is torch.float32:
        return [partial(launch, 128, 128, 16, 8, 3), partial(launch, 64, 128, 32, 4, 3)]
    return [
        partial(launch, 128, 256, 64, 8, 4),
        partial(launch, 128, 256, 64, 8, 3, True),
        partial(launch, 128, 128, 64, 4, 3),
    ]


@triton.jit
def _attend(qs, k, v, state, first_row, top, start, end, scale, keys: tl.constexpr, is_masked: tl.constexpr):
    peak, total, result = state
    for left in range(start, end, keys):
        scores = tl.dot(qs, k.load([first_row + left, 0]).T)
        if is_masked:
            is_visible = left + tl.arange(0, keys)[None, :] <= top + tl.arange(0, qs.shape[0])[:, None]
            scores = tl.where(is_visible, scores, -1e30)
        higher = tl.maximum(peak, scale * tl.max(scores, 1))
        decay, weights = tl.exp2(peak - higher), tl.exp2(scale * scores - higher[:, None])
        total = total * decay + tl.sum(weights, 1)
        result = tl.dot(weights.to(tl.float16), v.load([first_row + left, 0]), result * decay[:, None])
        peak = higher
    return peak, total, result


@triton.jit
def _attention(q, k, v, out, positions, scale, queries: tl.constexpr, keys: tl.constexpr, depth: tl.constexpr):
    first_row, top = positions * tl.program_id(1), queries * (tl.num_programs(0) - 1 - tl.program_id(0))
    qs = q.load([first_row + top, 0])
    peak, total = tl.full((queries,), -1e30, tl.float32), tl.zeros((queries,), tl.float32)
    state = peak, total, tl.zeros((queries, depth), tl.float32)
    state = _attend(qs, k, v, state, first_row, top, 0, top, scale, keys, False)
    _, total, result = _attend(qs, k, v, state, first_row, top, top, top + queries, scale, keys, True)
    out.store([first_row + top, 0], (result / total[:, None]).to(tl.float16))


def attention(q, k, v, out) -> Jobs:
    """The tensors are contiguous, and 128 divides the number of positions."""
    batches, heads, positions, depth = q.shape

    def launch(queries: int, keys: int, warps: int, stages: int) -> None:
        heights = zip((q, k, v, out), (queries, keys, keys, queries), strict=True)
        maps = [TensorDescriptor.from_tensor(each.view(-1, depth), [height, depth]) for each, height in heights]
        grid, scale = (positions // queries, batches * heads), 1.44269504 / depth**0.5
        _attention[grid](*maps, positions, scale, queries, keys, depth, num_warps=warps, num_stages=stages)

    return [partial(launch, 128, 64, 8, 3), partial(launch, 128, 128, 8, 3), partial(launch, 64, 64, 4, 3)]


@triton.jit
def _softmax(x, out, cols, width: tl.constexpr):
    j = tl.arange(0, width)
    at = tl.program_id(0) * cols + j
    row = tl.load(x + at, j < cols, -float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + at, weights * (1 / tl.sum(weights)), j < cols)


@triton.jit
def _layer_norm(x, gain, bias, out, cols, width: tl.constexpr):
    j = tl.arange(0, width)
    at = tl.program_id(0) * cols + j
    row = tl.load(x + at, j < cols, 0)
    centred = tl.where(j < cols, row - tl.sum(row) / cols, 0)
    scale = tl.rsqrt(tl.sum(centred * centred) / cols + 1e-5)
    tl.store(out + at, centred * scale * tl.load(gain + j, j < cols) + tl.load(bias + j, j < cols), j < cols)


def _by_rows(kernel, x, *others) -> Jobs:
    rows, cols = x.shape

    def launch(warps: int) -> None:
        kernel[(rows,)](x, *others, cols, triton.next_power_of_2(cols), num_warps=warps)

    return [partial(launch, 8), partial(launch, 16)]


softmax, layer_norm = partial(_by_rows, _softmax), partial(_by_rows, _layer_norm)
