"""The manifest follows its schema, and is enough to launch from."""

import json
import operator
import struct
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from sarekc import driver
from sarekc.backends.output import Feature
from sarekc.host.manifest import SCHEMA_PATH, manifest_text
from sarekc.ir.target import target_names
from sarekc.syntax.decode import source_from_text
from tests.support.tools import require

SCHEMA = json.loads(SCHEMA_PATH.read_text())
LAYER = """
let%kernel scale (x : float32 vector) (y : float32 vector) (gain : float32) =
  y.(global_idx_x) <- gain *. x.(global_idx_x)
let%kernel relu (x : float32 vector) (y : float32 vector) = y.(global_idx_x) <- max x.(global_idx_x) 0.0
let%kernel next (x : float32 vector) (step : int32) (y : float32 vector) =
  let i = global_idx_x in
  y.(i) <- x.((i + step) mod Vector.length x)
[@@grid (Vector.length y + block_dim_x - 1) / block_dim_x]

let%pipeline layer (x : float32 vector) (gate : float32 vector) (out : float32 vector) (step : int32) =
  let t = Vector.create Float32 (Vector.length x) in
  let u = Vector.create Float32 (Vector.length t + 3) in
  scale x t 2.0;
  relu t u;
  relu x gate;
  next u (max step 1 * 2) out
"""
TYPES = """
type particle = { alive : bool; mass : float64; id : int32 }
type shape = Dot | Disc of float32 | Box of int64 * float32
let%kernel norm (ps : particle vector) (s : shape) (unused : (int32 * float32) vector) (wide : int32 vector) =
  let four = Array.make 4 0 in
  Array.blit_aligned four 0 wide 0 4;
  ps.(global_idx_x).id <- (match s with Dot -> 0 | _ -> 1)
[@@block 64]
let%kernel rows (x : float32 vector) = x.(block_idx_y) <- fma x.(0) 2.0 1.0
let%pipeline constants (ps : particle vector) (u : (int32 * float32) vector) (w : int32 vector) =
  norm ps (Box (9007199254740993L, infinity)) u w
"""


def analyse(text, **options):
    return driver.analyse(source_from_text("layer.sarek", text), driver.Options(**options))


def described(text, **options):
    return json.loads(manifest_text(driver.manifest(analyse(text, **options))))


@pytest.fixture(scope="module")
def types():
    return described(TYPES, prefix="my_")


def test_manifests_follow_the_schema(types):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    for manifest in (types, described(LAYER), described(LAYER, fuse=False)):
        jsonschema.validate(manifest, SCHEMA)
    broken = described(LAYER)
    del broken["kernels"][0]["params"][0]["binding"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(broken, SCHEMA)


def test_the_schema_and_the_manual_list_every_feature():
    features = SCHEMA["$defs"]["target"]["oneOf"][1]["properties"]["features"]["items"]["enum"]
    assert features == list(Feature)
    manual = (Path(__file__).parents[2] / "docs" / "embedding.md").read_text()
    assert [feature for feature in features if f"| `{feature}` |" not in manual] == []


def test_parameters_have_their_access_binding_and_offset(types):
    kernel = types["kernels"][0]
    assert (kernel["name"], kernel["entry"], kernel["block"]) == ("norm", "my_sarek_norm", [64, 1, 1])
    assert [(p["type"], p["access"], p.get("binding"), p.get("alignment")) for p in kernel["params"]] == [
        ("particle vector", "write", 0, 8),
        ("shape", None, None, None),
        ("(int32 * float32) vector", "none", 1, 4),
        ("int32 vector", "write", 2, 16),
    ]
    assert [p.get("length_offset", p.get("offset")) for p in kernel["params"]] == [0, 16, 4, 8]
    assert kernel["argument_block"] == {"size": 40, "binding": 3, "push_constants": True}


def test_types_have_the_layout_of_c(types):
    particle, shape = types["types"]["particle"], types["types"]["shape"]
    assert (particle["size"], [field["offset"] for field in particle["fields"]]) == (24, [0, 8, 16])
    assert (shape["size"], shape["payload_offset"], [case["tag"] for case in shape["cases"]]) == (24, 8, [0, 1, 2])
    assert types["types"][shape["cases"][2]["payload"]]["kind"] == "tuple"


def test_each_target_has_its_needs_or_its_refusal(types):
    targets = types["kernels"][0]["targets"]
    assert "float64" in targets["metal"]["refusal"]
    assert "float64" in targets["vulkan"]["features"]
    assert (targets["vulkan"]["entry"], targets["cuda"]["file"]) == ("main", "layer.cu")
    rows = types["kernels"][1]
    assert (rows["grid"], rows["fusable"], rows["targets"]["vulkan"]["inexact"]) == (None, False, ["fma"])


def test_constants_that_json_would_damage_are_strings(types):
    box = types["pipelines"][0]["launches"][0]["args"][1]["value"]
    assert [part["value"] for part in box["args"][0]["args"]] == ["9007199254740993", "inf"]


def test_a_pipeline_has_its_launches_and_reasons():
    (layer,) = described(LAYER)["pipelines"]
    assert [(launch["kernel"], launch["members"], launch["fusion"]) for launch in layer["launches"]] == [
        ("layer_0", ["scale", "relu", "relu"], "both"),
        ("next", ["next"], "none"),
    ]
    assert ([temporary["name"] for temporary in layer["temporaries"]], layer["removed_temporaries"]) == (["u"], ["t"])
    assert [pair["fusion"] for pair in layer["neighbours"]] == ["vertical", "horizontal", "none"]


def evaluate(formula, values, block):
    """A host's reading of a formula, as far as LAYER needs it."""
    op, arguments = formula["op"], [evaluate(argument, values, block) for argument in formula.get("args", ())]
    if op in ("const", "param", "length", "block_dim"):
        return (
            formula["value"]
            if op == "const"
            else block[formula["axis"]]
            if op == "block_dim"
            else values[formula["name"]]
        )
    if op == "cover":
        return -(-max(0, *arguments[1:]) // arguments[0])
    operations = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "max": max}
    return operations[formula.get("name", op)](*arguments)


def test_a_pipeline_launches_from_the_manifest_and_the_files_alone():
    require("opencl")
    import pyopencl as cl

    manifest = described(LAYER)
    files = {file.name: file.text for file in driver.generate(analyse(LAYER), "opencl")}
    x = np.linspace(-5, 5, 700, dtype=np.float32)
    arrays = {"x": x, "gate": np.ones(300, np.float32), "out": np.ones(703, np.float32)}

    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    kernels = {kernel["name"]: kernel for kernel in manifest["kernels"]}
    (pipeline,) = manifest["pipelines"]
    values = {name: len(array) for name, array in arrays.items()} | {"step": 2}
    contents = dict(arrays)
    for temporary in pipeline["temporaries"]:
        length = values[temporary["name"]] = evaluate(temporary["length"], values, None)
        contents[temporary["name"]] = bytes(length * manifest["types"][temporary["element"]]["size"])
    buffers = {name: cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data) for name, data in contents.items()}
    target = kernels[pipeline["launches"][0]["kernel"]]["targets"]["opencl"]
    program = cl.Program(context, files[target["file"]]).build(target["options"], cache_dir=False)
    for launch in pipeline["launches"]:
        kernel, passed, own = kernels[launch["kernel"]], [], {}
        for parameter, argument in zip(kernel["params"], launch["args"], strict=True):
            if "vector" in argument:
                own[parameter["name"]] = values[argument["vector"]]
                passed += [buffers[argument["vector"]], struct.pack("i", own[parameter["name"]])]
            else:
                own[parameter["name"]] = evaluate(argument["value"], values, None)
                passed.append(np.dtype(parameter["type"]).type(own[parameter["name"]]))
        block = kernel["default_block"]
        (blocks,) = (evaluate(side, own, block) for side in kernel["grid"])
        cl.Kernel(program, kernel["targets"]["opencl"]["entry"])(queue, (blocks * block[0],), block[:1], *passed)
    for name in ("gate", "out"):
        cl.enqueue_copy(queue, arrays[name], buffers[name])

    assert np.array_equal(arrays["gate"], np.maximum(x[:300], 0))
    assert np.array_equal(arrays["out"], np.roll(np.append(np.maximum(2 * x, 0), [0, 0, 0]), -4))


def test_the_manifest_and_the_header_generate_no_target_again(monkeypatch):
    analysed, generate, generated = analyse(LAYER), driver.generate, []
    monkeypatch.setattr(driver, "generate", lambda *arguments: generated.append(arguments[1]) or generate(*arguments))
    driver.generate_all(analysed, ["cuda"])
    driver.manifest(analysed)
    driver.header(analysed)
    assert generated == list(target_names())
