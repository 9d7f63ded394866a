"""The comparison with the record passes what is compatible and reports what is not."""

import re

import click
import pytest

import sarekc.api
from sarekc.cli.build import build
from sarekc.runtime.device import Buffer
from tests.compatibility import breaks, observe, signatures
from tests.compatibility.released import PROGRAMS, recorded

CUDA = """extern "C" __global__ void __launch_bounds__(64) k(
    const float* __restrict__ x, int sarek_x_len, Point p, float* y, int sarek_y_len, unsigned n
) { y[0] = x[0]; }"""
OPENCL = "__kernel void k(__global const float* restrict x, int sarek_x_len, float a, float b) { return; }"
VULKAN = """layout(local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2) in;
layout(std430, set = 0, binding = 0) restrict readonly buffer sarek_x_buffer { float x[]; };
layout(std430, set = 0, binding = 1) buffer sarek_y_buffer { float y[]; };
layout(push_constant, std430) uniform sarek_k_arguments { int sarek_x_len; int sarek_y_len; float a; };
void main() { y[0] = a; }"""
METAL = """struct sarek_k_arguments { int sarek_x_len; float a; };
kernel void k(device const float* x [[buffer(0)]], constant sarek_k_arguments& args [[buffer(1)]],
    uint3 global_idx [[thread_position_in_grid]]) { return; }"""
TEXTS = {"k.cu": CUDA, "k.cl": OPENCL, "k.comp": VULKAN, "k.metal": METAL, "k.h": "static inline int k_f(size_t n) {}"}


def test_the_record_has_a_signature_for_each_kernel_of_each_manifest():
    for described in map(recorded, PROGRAMS):
        for kernel in described["manifest"]["kernels"]:
            for target in (each for each in kernel["targets"].values() if each["refusal"] is None):
                interface = described["files"][target["file"]][target["entry"]]
                vectors = sum("binding" in each for each in kernel["params"])
                if "parameters" in interface:
                    assert len(interface["parameters"]) == len(kernel["params"]) + vectors
                else:
                    assert sum(each[0].startswith("vector ") for each in interface["buffers"].values()) == vectors


@pytest.mark.parametrize(
    ("name", "before", "after", "is_break"),
    [
        ("k.cu", "y[0] = x[0];", "/* Other text. */ y[0] = __ldg(x);", False),
        ("k.cu", "__launch_bounds__(64) k(\n    const float* __restrict__", "k(const float *", False),
        ("k.cu", "Point p", "SarekPoint p_2", False),
        ("k.cu", "unsigned n", "uint32_t n", False),
        ("k.cu", "unsigned n", "unsigned long long n", True),
        ("k.cu", "unsigned n", "unsigned n, int more", True),
        ("k.cu", " k(", " sarek_k(", True),
        ("k.cu", 'extern "C" ', "", True),
        ("k.cl", "{ return; }", "{ return; } __kernel void helper(void) {}", False),
        ("k.cl", "float a, float b", "float b, float a", True),
        ("k.cl", "__global", "__constant", True),
        ("k.comp", "void main", "layout(std430, binding = 1) buffer view { vec4 y_as_vec4[]; };\nvoid main", False),
        ("k.comp", "void main", "layout(std430, binding = 2) buffer table { float table[]; };\nvoid main", True),
        (
            "k.comp",
            "void main",
            "#ifdef SAREK_TABLE_BUFFER\nlayout(binding = 2) buffer b { int t[1]; };\n#else\n#endif\nvoid main",
            False,
        ),
        ("k.comp", "binding = 1", "binding = 2", True),
        ("k.comp", "set = 0", "set = 1", True),
        ("k.comp", "int sarek_y_len; float a;", "float a; int sarek_y_len;", True),
        ("k.comp", "local_size_x_id = 0", "local_size_x_id = 3", True),
        ("k.metal", "uint3 global_idx", "uint lane [[thread_index_in_simdgroup]], uint3 global_idx", False),
        ("k.metal", "buffer(1)", "buffer(2)", True),
        ("k.metal", "float a", "half a", True),
        ("k.h", "size_t n", "size_t count", False),
        ("k.h", "size_t n", "int n", True),
        ("k.h", "k_f", "k_g", True),
    ],
)
def test_a_change_to_generated_text(name, before, after, is_break):
    old, new = (
        {"files": {name: signatures.of_file(name, text)}, "manifest": {}}
        for text in (TEXTS[name], TEXTS[name].replace(before, after))
    )
    assert before in TEXTS[name]
    assert bool(list(breaks.program(old, new))) == is_break


@pytest.mark.parametrize(
    ("change", "is_break"),
    [
        ("manifest['new'] = kernel['new'] = kernel['params'][0]['new'] = 1", False),
        ("kernel['targets']['hip'] = {'refusal': 'no'}", False),
        ("manifest['kernels'].reverse()", False),
        ("opencl['options'].append('-cl-std=CL3.0')", False),
        ("pipeline['neighbours'][0]['reason'] = 'other words'", False),
        ("kernel['targets']['metal'] = opencl", False),
        ("kernel['params'][0]['alignment'] = 1", False),
        ("grid['args'][1:] = reversed(grid['args'][1:])", False),
        ("manifest['version'] = 2", True),
        ("del manifest['kernels'][0]", True),
        ("del kernel['shared_bytes']", True),
        ("kernel['entry'] = 'sarek_scale'", True),
        ("kernel['default_block'] = [128, 1, 1]", True),
        ("kernel['block'] = [256, 1, 1]", True),
        ("kernel['max_threads'] = 256", True),
        ("kernel['whole_warps'] = True", True),
        ("kernel['params'][0]['alignment'] = 16", True),
        ("kernel['params'][0]['access'] = 'read_write'", True),
        ("kernel['params'][1]['binding'] = 2", True),
        ("kernel['params'][2]['offset'] = 12", True),
        ("kernel['argument_block']['push_constants'] = False", True),
        ("kernel['grid'] = None", True),
        ("grid['args'].pop()", True),
        ("grid['op'] = 'let'", True),
        ("opencl['features'].append('int64')", True),
        ("opencl['refusal'] = 'no'", True),
        ("kernel['targets']['cuda']['dynamic_shared_bytes'] = 4", True),
        ("manifest['types']['particle']['fields'][1]['offset'] = 4", True),
        ("manifest['types']['shape']['cases'].reverse()", True),
        ("pipeline['launches'].reverse()", True),
        (
            "pipeline['temporaries'][0]['length']['args'].pop(); pipeline['temporaries'][0]['length']['op'] = 'neg'",
            True,
        ),
        ("del files['layer.cl']", True),
    ],
)
def test_a_change_to_a_manifest(change, is_break):
    old, new = (recorded("programs/tests/backends/header/layer.sarek") for _ in range(2))
    kernel = new["manifest"]["kernels"][0]
    names = {"kernel": kernel, "opencl": kernel["targets"]["opencl"], "grid": kernel["grid"][0]}
    exec(change, new | names | {"pipeline": new["manifest"]["pipelines"][0]})
    assert bool(list(breaks.program(old, new))) == is_break


@pytest.mark.parametrize(
    ("replaced", "parameter", "is_break"),
    [
        (None, click.Option(["--new"]), False),
        ("arch", click.Option(["--arch", "-a"]), False),
        (
            "fp",
            click.Option(["--fp"], type=click.Choice(["strict", "contract", "fast", "x"]), default="contract"),
            False,
        ),
        ("fp", click.Option(["--fp"], type=click.Choice(["strict", "contract"]), default="contract"), True),
        ("fp", click.Option(["--fp"], type=click.Choice(["strict", "contract", "fast"]), default="fast"), True),
        (None, click.Option(["--new"], required=True), True),
        (None, click.Argument(["new"]), True),
        ("kernel", click.Option(["--kernel"]), True),
        ("arch", click.Option(["--arch"], required=True), True),
        ("debug", click.Option(["--debug"], default=False, is_flag=False), True),
        ("include_dirs", click.Option(["-I", "include_dirs"]), True),
    ],
)
def test_a_change_to_a_command(replaced, parameter, is_break, monkeypatch):
    monkeypatch.setattr(build, "params", [*(each for each in build.params if each.name != replaced), parameter])
    assert bool(list(breaks.command_line(recorded("command_line"), observe.command_line()))) == is_break


def test_a_command_that_is_gone():
    commands = recorded("command_line")
    assert list(breaks.command_line(commands, {name: commands[name] for name in commands.keys() - {"verify"}})) != []


@pytest.mark.parametrize(
    ("keywords", "is_break"),
    [('"NEW" "A" "B;C"', False), ('"" "" "A;B"', False), ('"" "A;B" ""', True), ('"" "" "B"', True)],
)
def test_a_change_to_cmake_keywords(keywords, is_break):
    text = "function(sarekc_f target)\n  cmake_parse_arguments(PARSE_ARGV 1 arg {})\nendfunction()"
    old, new = (observe.cmake(text.format(each)) for each in ('"" "A" "B"', keywords))
    assert bool(list(breaks.cmake(old, new))) == is_break


@pytest.mark.parametrize(
    ("function", "is_break"),
    [
        (lambda path, device="interp", more=0, *, new=None, **keywords: None, False),
        (lambda path="", device="interp", **options: None, False),
        (lambda file, device="interp", **options: None, True),
        (lambda path, device="cuda", **options: None, True),
        (lambda path, device, **options: None, True),
        (lambda path, *, device="interp", **options: None, True),
        (lambda path, /, device="interp", **options: None, True),
        (lambda path, more=0, device="interp", **options: None, True),
        (lambda path, device="interp", *, new, **options: None, True),
        (lambda path, device="interp": None, True),
    ],
)
def test_a_change_to_a_python_function(function, is_break, monkeypatch):
    monkeypatch.setattr(sarekc.api, "load", function)
    assert bool(list(breaks.python_api(recorded("python"), observe.python_api()))) == is_break


def test_a_method_that_is_gone_and_a_default_that_has_changed(monkeypatch):
    compile_source = sarekc.compile_source
    monkeypatch.delattr(Buffer, "read")
    monkeypatch.setattr(sarekc.api, "compile_source", lambda *a, **named: compile_source(*a, **{"fp": "fast"} | named))
    found = "\n".join(breaks.python_api(recorded("python"), observe.python_api()))
    assert re.search(r"buffer\.read. is gone", found)
    assert "fp='contract'] was 'the default'" in found
