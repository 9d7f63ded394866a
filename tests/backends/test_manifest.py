"""The manifest follows its schema, and is enough to launch from."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from sarekc import driver
from sarekc.backends.output import Feature
from sarekc.host.manifest import SCHEMA_PATH, manifest_text
from sarekc.ir.target import RELEASED_TARGETS
from sarekc.syntax.decode import source_from_text
from tests.backends.manifest_reader import OpenCLHost, Reader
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


@pytest.mark.parametrize("optimise", [False, True])
def test_a_pipeline_launches_from_the_manifest_and_the_files_alone(optimise):
    require("opencl")
    files = {file.name: file.text for file in driver.generate(analyse(LAYER, optimise=optimise), "opencl")}
    x, gate, out = np.linspace(-5, 5, 700, dtype=np.float32), np.ones(300, np.float32), np.ones(703, np.float32)
    OpenCLHost(described(LAYER, optimise=optimise), files).run("layer", x=x, gate=gate, out=out, step=2)
    assert np.array_equal(gate, np.maximum(x[:300], 0))
    assert np.array_equal(out, np.roll(np.append(np.maximum(2 * x, 0), [0, 0, 0]), -4))


def test_the_version_is_2_with_a_precondition():
    kernel = "let%kernel k (v : int32 vector) (n : int32) = v.(global_idx_x) <- n\n"
    pipeline = "let%pipeline p (w : int32 vector) = k w 1\n"
    required = "[@@requires Vector.length w\n  > 3]"
    for text, options, version in [
        (kernel + pipeline, {"optimise": True}, 1),
        (kernel + "[@@requires n > 0]", {}, 2),
        (kernel + pipeline + required, {"kernel": "k"}, 1),
        (kernel + pipeline + required, {}, 2),
    ]:
        manifest = described(text, **options)
        jsonschema.validate(manifest, SCHEMA)
        assert manifest["version"] == version
    length, three = {"op": "length", "type": "int32", "name": "w"}, {"op": "const", "type": "int32", "value": 3}
    formula = {"op": ">", "type": "bool", "args": [length, three]}
    assert manifest["pipelines"][0]["requires"] == [{"text": "Vector.length w\n  > 3", "formula": formula}]
    assert manifest["kernels"][0]["requires"] == [] and "bool" in manifest["types"]


@pytest.mark.parametrize(
    ("kernel", "version"),
    [
        ("(m : int32 matrix) = () [@@grid 1]", 2),
        ("(v : int32 vector) = Tile.store v 0 0 (Tile.make 1 64 7) [@@grid 1]", 2),
        ("(v : int32 vector) = Tile.store v 0 0 (Tile.make 1 64 7) [@@grid 1] [@@block 32]", 1),
        ("(v : int32 vector) = (Matrix.of_vector v 2 2).{1, 1} <- 7", 1),
    ],
)
def test_the_version_is_2_with_a_tensor_or_a_chosen_block(kernel, version):
    manifest = described(f"let%kernel k {kernel}")
    jsonschema.validate(manifest, SCHEMA)
    assert manifest["version"] == version


def test_a_tensor_s_sizes_stand_where_a_length_would():
    text = (
        "let%kernel k (n : int32) (t : (int32 * bool) tensor3) (v : int8 vector) (m : float16 matrix) = () [@@grid 1]"
    )
    n, t, v, m = described(text)["kernels"][0]["params"]
    assert (t["type"], t["rank"], m["type"], m["binding"]) == ("(int32 * bool) tensor3", 3, "float16 matrix", 2)
    assert t["size_offsets"] == {"dimensions": [0, 4, 8], "strides": [12, 16], "offset": 20}
    assert (v["length_offset"], m["size_offsets"]["dimensions"], n["offset"]) == (24, [28, 32], 44)


def test_the_condition_of_a_launch_names_its_call():
    manifest = described("""
        let%kernel k (v : int32 vector) (n : int32) = v.(global_idx_x) <- n [@@requires n > 0]
        let%pipeline p (v : int32 vector) (n : int32) = k v n; k v 1; k v (n - 2)""")
    jsonschema.validate(manifest, SCHEMA)
    conditions = manifest["pipelines"][0]["requires"]
    assert [(each["kernel"], each["call"], each["text"]) for each in conditions] == [
        ("k", 0, "n > 0"),
        ("k", 2, "n > 0"),
    ]


@pytest.mark.parametrize(
    ("divisor", "op"), [("block_dim_x", "cover"), ("warp_size", "cover"), ("3", "cover"), ("d", "if")]
)
def test_only_a_positive_divisor_makes_a_cover(divisor, op):
    (kernel,) = described(f"let%kernel k (n : int32) (d : int32) = () [@@grid ceil_div n {divisor}]")["kernels"]
    assert kernel["grid"][0]["op"] == op


def test_an_instance_names_its_family():
    text = """
        let%kernel copy (x : 'a vector) (y : 'a vector) = y.(global_idx_x) <- x.(global_idx_x) [@@types int32, float32]
        let%pipeline back (x : 'a vector) (y : 'a vector) = copy y x [@@types float32]
        let%kernel copy_plain (x : int32 vector) = ()
    """
    manifest = described(text)
    jsonschema.validate(manifest, SCHEMA)
    assert [(each["name"], each["family"]) for each in manifest["kernels"] + manifest["pipelines"]] == [
        ("copy_int32", "copy"),
        ("copy_float32", "copy"),
        ("copy_plain", None),
        ("back_float32", "back"),
    ]


def test_fast_entries_are_all_that_optimising_adds():
    plain, optimised = described(LAYER), described(LAYER, optimise=True)
    jsonschema.validate(optimised, SCHEMA)
    for kernel in optimised["kernels"]:
        reason = kernel.pop("not_widened")
        for target in kernel["targets"].values():
            assert target.pop("fast_entries") or reason
    assert {name: optimised["types"][name] for name in plain["types"]} == plain["types"]
    assert optimised | {"types": None} == plain | {"types": None}


def test_a_reader_skips_an_entry_with_a_condition_of_an_unknown_kind():
    manifest, values = described(LAYER, optimise=True), {"x": 4096, "y": 4096}
    entries = manifest["kernels"][1]["targets"]["metal"]["fast_entries"]
    assert [launch.name for launch in Reader(manifest, "metal").plan("relu", values, {})] == [entries[0]["name"]]
    for entry in entries:
        entry["conditions"].append({"kind": "vendor", "text": "the device is Apple's", "name": "Apple"})
    jsonschema.validate(manifest, SCHEMA)
    assert [launch.name for launch in Reader(manifest, "metal").plan("relu", values, {})] == ["relu"]
    del entries[0]["conditions"][0]["bytes"]
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(manifest, SCHEMA)


def test_the_manifest_and_the_header_generate_no_target_again(monkeypatch):
    analysed, generate, generated = analyse(LAYER), driver.generate, []
    monkeypatch.setattr(driver, "generate", lambda *arguments: generated.append(arguments[1]) or generate(*arguments))
    driver.generate_all(analysed, ["cuda"])
    driver.manifest(analysed)
    driver.header(analysed)
    assert generated == list(RELEASED_TARGETS)
