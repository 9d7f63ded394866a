"""CPU tensors as arguments, and kernels as torch operators. `test_gpu_arrays.py` has what needs a GPU."""

import subprocess
import sys

import numpy as np
import pytest

import sarekc
from sarekc import LaunchError
from tests.runtime.torch_or_skip import import_torch

SOURCE = """
type point = { x : float32; y : float32 }

let%kernel scale (v : 'a vector) (out : 'a vector) (a : float32) (n : int32) (on : bool) =
  if on && global_idx_x < n then out.(global_idx_x) <- cast (a *. Float32.cast v.(global_idx_x))
[@@types float32, bfloat16] [@@requires Vector.length v = Vector.length out]

let%kernel negate (a : bool vector) (b : bool vector) = b.(global_idx_x) <- not a.(global_idx_x)
let%kernel lift (ps : point vector) = ps.(global_idx_x).y <- ps.(global_idx_x).x
let%kernel fill (v : 'a vector) (x : 'a) = v.(global_idx_x) <- x [@@types float32, int32]
let%kernel shorts (v : 'a vector) = v.(0) <- v.(1) [@@types uint16, bfloat16]

let%kernel parts (v : float32 vector) (p : point) (o : (int32 * bool) option) =
  v.(0) <- p.x -. p.y +. (match o with Some (n, true) -> float n | _ -> 0.0)
[@@grid 1] [@@block 1]

let%kernel named (self : int32 vector) (lambda : int32) (x' : int32) (x_ : int32) (_n : int32) (mode : int32)
    (node : int32) (grid : int32) =
  if global_idx_x = 0 then (self.(0) <- lambda + x' + x_ + _n + mode + node + grid; self.(1) <- grid_dim_x;
    self.(2) <- block_dim_x)

let%kernel reads (v : int32 vector) = ()

let%pipeline twice (v : float32 vector) (out : float32 vector) =
  let t = Vector.create Float32 (Vector.length v) in
  scale v t 2.0 (Vector.length v) true;
  scale t out 2.0 (Vector.length v) true
"""


@pytest.fixture(scope="module")
def torch():
    return import_torch()


@pytest.fixture(scope="module")
def interpreted():
    return sarekc.load_source(SOURCE, fuse=False)


@pytest.fixture(scope="module")
def ops(torch, interpreted):
    for name in ("scale", "fill", "parts", "named", "twice"):
        sarekc.custom_op(f"cpu_tests::{name}", interpreted[name])
    return torch.ops.cpu_tests


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_cpu_tensors_work_on_every_device(executor, torch, dtype):
    program = executor.load(SOURCE, kernel="scale", optimise=True)
    v = torch.arange(17, dtype=getattr(torch, dtype), requires_grad=True)[1:].view(2, 8)
    out = torch.zeros_like(v)
    program.scale.time(v, out, 2.0, 16, True, repeats=1)
    assert (out._version, out.count_nonzero()) == (0, 0)
    program.scale(v, out, 2.0, 16, True)
    assert torch.equal(out, 2 * v)
    assert (v._version, out._version) == (0, 1)
    with program.device.upload(v.T) as buffer:
        program.scale(buffer, out, 1.0, 16, True)
        assert torch.equal(out.view(8, 2), v.T)
        buffer.write(-v)
        program.scale(buffer, out, 1.0, 16, True)
        assert torch.equal(out, -v)


def test_bools_records_and_empty_tensors(interpreted, torch):
    flags = torch.tensor([True, False, False, False])
    interpreted.negate(flags[:2], flags[2:])
    assert flags.tolist() == [True, False, False, True]
    points = torch.tensor([[1.0, 0], [2, 0]])
    interpreted.lift(points.view(torch.uint8))
    assert points.tolist() == [[1, 1], [2, 2]]
    with interpreted.device.allocate(np.dtype([("x", "f4"), ("y", "f4")]), 2) as buffer:
        buffer.write(points.view(torch.uint8))
        assert buffer.read().tolist() == [(1, 1), (2, 2)]
    assert interpreted.lift.entries(torch.zeros(0, dtype=torch.uint8)) == []


def test_a_bfloat16_tensor_is_never_taken_for_uint16(interpreted, torch):
    for name in ("uint16", "bfloat16", "uint16"):
        tensor = torch.zeros(2, dtype=getattr(torch, name))
        for vector in (tensor, interpreted.device.upload(tensor)):
            assert interpreted.shorts.entries(vector) == [f"shorts_{name}"]


def test_a_buffer_holds_the_type_of_the_last_tensor_written(interpreted, torch):
    buffer = interpreted.device.allocate(np.uint16, 2)
    for name in ("bfloat16", "uint16", "bfloat16"):
        buffer.write(torch.zeros(2, dtype=getattr(torch, name)))
        buffer.write(buffer.read())
        assert interpreted.shorts.entries(buffer) == [f"shorts_{name}"]


def test_an_uploaded_tensor_of_records(interpreted, torch):
    source = "type p = { x : float32; y : float32 }\nlet%kernel k (v : 'a vector) = v.(0) <- v.(1) [@@types p, int32]"
    buffer = interpreted.device.upload(torch.tensor([[1.0, 0], [2, 0]]).view(torch.uint8))
    interpreted.lift(buffer)
    assert buffer.read().view(np.float32).tolist() == [1, 1, 2, 2]
    assert sarekc.load_source(source, interpreted.device).k.entries(buffer) == ["k_p"]
    with pytest.raises(LaunchError, match="8 bytes for each element, but the buffer has 12"):
        interpreted.lift(interpreted.device.upload(torch.zeros(12, dtype=torch.uint8)))


def test_tensors_as_numbers_and_records(interpreted, torch):
    v, out = torch.ones(2), torch.zeros(2)
    interpreted.scale(v, out, torch.tensor(1.5, dtype=torch.bfloat16), torch.tensor(1), torch.tensor(True))
    assert out.tolist() == [1.5, 0]
    interpreted.parts(out, torch.tensor([5.0, 1.0]), "None")
    assert out[0] == 4
    generic = sarekc.load_source("let%kernel k (x : 'a) = () [@@types float32, float64] [@@grid 1]").k
    assert generic.entries(torch.tensor(1.0, dtype=torch.float64)) == ["k_float64"]
    for wrong in (torch.tensor(0.5), torch.tensor([1]), torch.tensor(1, device="meta")):
        with pytest.raises(LaunchError, match="`n` must be an int32"):
            interpreted.scale(v, out, 1.0, wrong, True)


def test_wrong_cpu_tensors_are_refused(interpreted, torch):
    v = torch.zeros(8)
    wrong = {
        "takes torch.float32, not torch.float64": v.double(),
        "contiguous": torch.zeros(16)[::2],
        "must not overlap": v.numpy(),
        "a tensor on meta": v.to("meta"),
        "plain, dense": v.to_sparse(),
    }
    for message, out in wrong.items():
        with pytest.raises(LaunchError, match=message):
            interpreted.scale_float32(v, out, 1.0, 8, True)
    with pytest.raises(LaunchError, match="8 bytes for each element"):
        interpreted.lift(torch.zeros(12, dtype=torch.uint8))


def test_operators_pass_opcheck(ops, torch):
    v = torch.arange(6.0)
    torch.library.opcheck(ops.scale, (v.bfloat16(), torch.zeros(6).bfloat16(), 2.0, 5, True))
    torch.library.opcheck(ops.scale, (v.view(2, 3).T, torch.zeros(2, 3).T, 2.0, 6, True), {"grid": [2], "block": [3]})
    torch.library.opcheck(ops.twice, (v, torch.zeros(6)))
    torch.library.opcheck(ops.parts, (v, 5.0, 1.0, "Some", 3, True))


def test_one_compilation_serves_every_length(ops, torch):
    compilations = []

    def backend(graph, inputs):
        compilations.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    @torch.compile(fullgraph=True, dynamic=True, backend=backend)
    def model(x):
        scaled, out, lengths = torch.zeros_like(x), torch.empty_like(x), torch.empty_like(x, dtype=torch.int32)
        ops.scale(x + 1, scaled, 0.5, len(x) - 1, True)
        ops.twice(scaled, out)
        ops.fill(lengths, len(x), grid=[len(x)], block=[1])
        return out + lengths

    assert model(torch.arange(3.0)).tolist() == [5, 7, 3]
    assert model(torch.arange(4.0)).tolist() == [6, 8, 10, 4]
    assert len(compilations) == 1


def test_records_and_variants_are_passed_by_their_parts(ops, torch):
    v = torch.zeros(1)
    ops.parts(v, p_y=1.0, p_x=5.0, o="Some", o_Some_f0=3, o_Some_f1=True)
    assert v.item() == 7
    ops.parts(v, 5.0, 1.0, "None", None, None)
    assert v.item() == 4
    with pytest.raises(LaunchError, match="`o` must be"):
        ops.parts(v, 5.0, 1.0, "Many", None, None)


def test_names_that_torch_cannot_take_are_changed(ops, torch):
    @torch.compile(fullgraph=True)
    def model(v):
        ops.named(self__=v, lambda_=1, x_=2, x__=4, arg_n=8, mode_=16, node_=32, grid=64, grid_=[5], block=(3, 1))

    model(v := torch.zeros(3, dtype=torch.int32))
    assert v.tolist() == [127, 5, 3]


def test_an_operator_takes_any_strides(ops, torch):
    out = torch.zeros(3, 2)
    ops.scale(torch.ones(()).expand(3), out[:, 1], 2.0, 2, True)
    assert out.tolist() == [[0, 2], [0, 2], [0, 0]]
    assert out._version > 0


def test_a_gradient_is_never_lost_silently(ops, torch):
    v, out = torch.ones(2, requires_grad=True), torch.zeros(2)
    with pytest.raises(LaunchError, match="has no gradient, but `v` requires one"):
        ops.twice(v, out)
    with pytest.raises(RuntimeError, match="has no gradient"):
        torch.compile(lambda: ops.twice(v, out), fullgraph=True, backend="aot_eager")()

    @torch.compile(fullgraph=True, backend="aot_eager")
    def without_gradient(v):
        with torch.no_grad():
            ops.twice(v, out)
        return v * out

    without_gradient(v).sum().backward()
    assert v.grad.tolist() == [4, 4]


def test_no_transform_loses_a_gradient(ops, torch):
    def model(v):
        ops.twice(v, out := torch.empty_like(v))
        return (out + v).sum()

    v, func, forward_ad = torch.ones(2), torch.func, torch.autograd.forward_ad
    outer_only = func.grad(lambda v: func.grad(lambda w: w * model(v))(torch.ones(())))
    for transformed in (func.grad(model), func.jacrev(model), outer_only):
        with pytest.raises(LaunchError, match="`v` requires one; call it"):
            transformed(v)
    for transformed in (func.jacfwd(model), lambda v: func.jvp(model, (v,), (v,))):
        with pytest.raises(LaunchError, match="`v` has a tangent"):
            transformed(v)
    with forward_ad.dual_level():
        assert model(v).item() == 10
        with pytest.raises(LaunchError, match="`out` has a tangent"):
            ops.twice(v, forward_ad.make_dual(torch.ones(2), v))
    assert func.grad(lambda v: (v * model(v.detach())).sum())(v).tolist() == [10, 10]


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_function_gives_the_derivatives_that_it_defines(ops, torch, is_nested):
    class FourTimes(torch.autograd.Function):
        @staticmethod
        def forward(v):
            ops.twice(v, out := torch.empty_like(v))
            return out

        @staticmethod
        def setup_context(ctx, inputs, output):
            pass

        @staticmethod
        def backward(ctx, gradient):
            return FourTimes.apply(gradient) if is_nested else FourTimes.forward(gradient)

        jvp = backward

    def model(v):
        return FourTimes.apply(v).square().sum()

    v = torch.ones(2, requires_grad=True)
    (first,) = torch.autograd.grad(model(v), v, create_graph=True)
    assert first.tolist() == torch.func.grad(model)(v.detach()).tolist() == [32, 32]
    assert torch.func.jvp(model, (v.detach(),), (v.detach(),))[1].item() == 64
    for second in (
        lambda: torch.autograd.grad((first + v).sum(), v)[0],
        lambda: torch.func.grad(lambda v: (torch.func.grad(model)(v) + v).sum())(v.detach()),
    ):
        if is_nested:
            assert second().tolist() == [33, 33]
        else:
            with pytest.raises(LaunchError, match="`v` requires one for a second derivative"):
                second()


def test_strides_do_not_hide_an_overlap(ops, torch):
    v, square = torch.arange(8.0), torch.zeros(2, 2)
    for pair in ((square.T, square.T), (square, square.T), (square.T, square), (v[:6:2], v[2::2])):
        with pytest.raises(LaunchError, match="`out` is written, so it must not overlap `v`"):
            ops.twice(*pair)
    for out in (torch.zeros(1).expand(4), torch.zeros(3).unfold(0, 2, 1)):
        with pytest.raises(LaunchError, match="`out` is written, so its elements must not share memory"):
            ops.twice(square, out)
    ops.twice(v[::2], v[1::2])
    assert v.tolist() == [0, 0, 2, 8, 4, 16, 6, 24]


def test_a_float_from_a_tensor_changes_without_a_compilation(ops, torch):
    @torch.compile(fullgraph=True)
    def model(v, rate):
        ops.scale(v, out := torch.empty_like(v), rate.item(), len(v), True)
        return out

    assert model(torch.ones(2), torch.tensor(-1.0)).tolist() == [-1, -1]
    with torch.compiler.set_stance("fail_on_recompile"):
        for rate in range(12):
            assert model(torch.ones(2), torch.tensor(rate / 2)).tolist() == [rate / 2] * 2


@pytest.mark.parametrize("dynamic", [None, True])
def test_a_compiled_float_is_never_stale(ops, torch, dynamic):
    model = torch.compile(lambda v, x: ops.fill(v, x=x), fullgraph=True, dynamic=dynamic)
    for x in (0.5, 1.5, 2.5, 0.5):
        model(v := torch.zeros(2), x)
        assert v.tolist() == [x, x]


def test_an_operator_takes_every_uint64(torch):
    program = sarekc.load_source("let%kernel k (v : uint64 vector) (n : uint64) = v.(0) <- n")
    sarekc.custom_op("cpu_tests::wide", program.k)(v := torch.zeros(1, dtype=torch.uint64), 2**64 - 1)
    assert v.item() == 2**64 - 1


def test_a_direct_call_can_be_hidden_from_the_compiler(interpreted, torch):
    twice = torch.compiler.disable(interpreted.twice)

    @torch.compile(backend="aot_eager")
    def model(v):
        twice(v, out := torch.empty_like(v))
        return out + v

    assert model(torch.ones(2)).tolist() == [5, 5]


CACHED = """
import sys, torch, sarekc
source = "let%kernel k (a : float32 vector) (b : float32 vector) = b.(0) <- a.(0)" + sys.argv[1] + " [@@block 1]"
sarekc.custom_op("cached::k", sarekc.load_source(source).k)
def model(x):
    torch.ops.cached.k(a := 2 * x, b := torch.empty_like(x))
    return a + b
print(torch.compile(model, fullgraph=True)(torch.ones(1)).item())
"""


def test_the_cache_of_compiled_code_follows_what_a_kernel_writes(torch, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    # With an empty cache, torch would first try out each set of vector instructions, and precompile its headers.
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
    monkeypatch.setenv("TORCHINDUCTOR_VEC_ISA_OK", "1")
    monkeypatch.setenv("TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS", "0")
    for more, total in [("", 4), ("; a.(0) <- 100.0", 102)]:
        assert float(subprocess.check_output([sys.executable, "-c", CACHED, more])) == total


def test_a_name_may_be_registered_again(torch):
    def register(parameters, value):
        source = f"let%kernel k (v : int32 vector) {parameters} = v.(0) <- {value}"
        return sarekc.custom_op("cpu_tests::again", sarekc.load_source(source).k)

    first, v = register("", 1), torch.zeros(1, dtype=torch.int32)
    compiled = torch.compile(lambda: first(v), fullgraph=True, backend="aot_eager")
    compiled()
    assert register("", 2) is first
    compiled()
    assert v.item() == 2
    register("(n : int32)", "n")(v, 3)
    assert v.item() == 3
    with pytest.raises(LaunchError, match="`cpu_tests::again` was registered again"):
        first(v)
    torch.ops.cpu_tests.again(v, 5)
    assert v.item() == 5
    register("", 4)
    torch.ops.cpu_tests.again(v)
    assert v.item() == 4


def test_what_cannot_be_an_operator_is_refused(interpreted, torch):
    many = " ".join(f"(n{index} : int32)" for index in range(62))
    wrong = {
        "such as `mylib::scale`": ("scale", interpreted.scale),
        "already has": ("aten::add", interpreted.scale),
        "writes no vector": ("cpu_tests::reads", interpreted.reads),
        "64 arguments": ("cpu_tests::k", sarekc.load_source(f"let%kernel k (v : int32 vector) {many} = v.(0) <- 1").k),
    }
    for message, arguments in wrong.items():
        with pytest.raises(ValueError, match=message):
            sarekc.custom_op(*arguments)
    with pytest.raises(TypeError, match="not a Program"):
        sarekc.custom_op("cpu_tests::program", interpreted)


def test_the_numbers_in_an_operators_tuple_choose_the_instance(torch):
    source = "let%kernel first (o : float64 vector) (x : 'a * 'a) = o.(0) <- cast (fst x) [@@types float32, int32]"
    first, out = sarekc.custom_op("nested::first", sarekc.load_source(source).first), torch.zeros(1).double()
    first(out, 16777217, 1)
    assert out.item() == 16777217
    first(out, 0.5, 1.0)
    assert out.item() == 0.5


def test_an_operator_may_be_a_pipeline_with_a_loop(torch):
    source = """let%pipeline count (v : int32 vector) (n : int32) =
      for i = 1 to n do Device.iter (Vector.length v) (fun j -> v.(j) <- v.(j) + i) done"""
    count, v = sarekc.custom_op("tests::count", sarekc.load_source(source).count), torch.zeros(3, dtype=torch.int32)
    count(v, 4)
    assert v.tolist() == [10] * 3
    torch.library.opcheck(count, (v, 3))
