"""The header and the Vulkan launcher keep to their own names, and a program's names cannot break them."""

import re
import subprocess

import pytest

from sarekc import driver
from sarekc.host.header.embed import embedded
from sarekc.runtime.compilers.nvrtc import include_folders
from tests.backends.header.test_header import CXX, HERE, C, analyse, run
from tests.backends.launcher.hosting import write_launcher
from tests.support.tools import require

PROGRAM = """
type cell = { a : int32; b : int32 option }
let%kernel k (v : float32 vector) (n : int32) = v.(global_idx_x) <- v.(global_idx_x) +. float n
[@@requires n > 0]
let%kernel wipe (m : float32 matrix) (value : cell) = m.{global_idx_y, global_idx_x} <- float value.a
[@@block 32, 8] [@@cover Matrix.cols m, Matrix.rows m]
let%pipeline p (v : float32 vector) (n : int32) =
  let zeros = Vector.create Float32 n in
  k zeros n; k v n
let%pipeline q (v : float32 vector) (n : int32) =
  let both = (n, 2.0) in
  let pairs = Vector.make n (n, n) in
  for _ = 1 to n do
    Device.iter n (fun i -> let (a, b) = pairs.(i) in let (c, d) = both in v.(i) <- d *. float (a + b + c))
  done
"""
# These are the names of release 0.1.0 that the manual does not spell out.
RELEASED = {"k_symbol", "p_plan", "STEM_opencl_build", "STEM_opencl_create", "STEM_opencl_release"}
SDKS = ["CL/cl.h", "cuda_runtime.h", "vulkan/vulkan.h", "math.h", "stdarg.h", "stdio.h", "stdlib.h", "string.h"]


def sdk_flags():
    require("nvrtc", "CL/cl.h", "vulkan/vulkan.h")
    included = [flag for name in SDKS for flag in ("-include", name)]
    return ["-DCL_TARGET_OPENCL_VERSION=120", *(f"-isystem{folder}" for folder in include_folders()), *included]


def compile_only(compiler, folder, file, *flags):
    (folder / "host.c").write_text(f'#include "{file}"\n')
    return run(*compiler, *sdk_flags(), *flags, "-fsyntax-only", "host.c", cwd=folder)


def words_in(text):
    return set(re.findall(r"\b[A-Za-z]\w*", re.sub(r'(?s)/\*.*?\*/|"[^"\n]*"', "", text)))


def file_scope_names(folder, file):
    """The macros of a file, and those of its words that GCC refuses to declare again after it, but not without it."""
    text = "".join(path.read_text() for path in folder.glob("*.h"))
    macros = set(re.findall(r"(?m)^#define (\w+)", text))
    words = sorted(words_in(text) - macros)

    def refused(first):
        lines = "".join(f"extern struct probe {word};\n" for word in words)
        (folder / "probe.c").write_text(f'{first}\nstruct probe;\n#line 1 "probes"\n{lines}')
        command = ["gcc", "-std=c99", *sdk_flags(), "-fsyntax-only", "-fno-diagnostics-show-caret", "probe.c"]
        errors = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stderr
        return {words[int(line) - 1] for line in re.findall(r"(?m)^probes:(\d+):\d+: error", errors)}

    return macros | (refused(f'#include "{file}"') - refused(""))


@pytest.fixture(scope="module")
def analysed():
    return analyse(PROGRAM, "file", optimise=True, prefix="my_")


@pytest.fixture(scope="module")
def folder(tmp_path_factory, analysed):
    path = tmp_path_factory.mktemp("names")
    write_launcher(analysed, path)
    _, code = embedded(driver.generate(analysed, "vulkan"), "vulkan", "file", "my_", lambda _: b"word", optimise=True)
    (path / "code.h").write_text(code)
    (path / "all.h").write_text('#include "code.h"\n#include "file_vulkan_launcher.h"\n')
    return path


def test_a_name_is_in_the_manual_or_starts_with_sarek(folder, analysed):
    manual = "".join((HERE.parents[2] / "docs" / page).read_text() for page in ("embedding.md", "vulkan.md"))
    forms = RELEASED | set(re.findall(r"\b(?:k|p|STEM|KERNEL|NAME)_\w+", manual))
    kernels = "|".join(kernel.name for kernel in analysed.launched.kernels)
    parts = {
        **dict.fromkeys(["k", "p", "KERNEL", "NAME"], f"(?:{kernels}|p|q)"),
        "STEM": "file",
        "t": "(?:cell|option_int32)",
        "C": "(?:None|Some)",
        "a": "(?:v|m|zeros)",
        "vulkan": "(?:cuda|opencl|vulkan|metal)",
    }
    forms |= {"STEM_opencl_kernels", "STEM_opencl_OPTIONS"}  # The manual's example has these with the stem `k`.
    allowed = "|".join("_".join(parts.get(word, word) for word in form.split("_")) for form in forms)
    names = file_scope_names(folder, "all.h")
    assert {"my_p_enqueue", "my_k_launch", "my_file_cell", "my_q_record", "sarek_own_my_p_resume"} <= names
    assert {name for name in names if not re.fullmatch(rf"(sarek|SAREK)_\w+|my_(?:{allowed})", name)} == set()


def test_the_header_is_clean_under_the_warnings_that_the_first_release_was(folder):
    assert compile_only(C, folder, "file.h", "-Wswitch-default", "-Wdeclaration-after-statement") == ""


def test_a_parameter_may_have_any_name_that_a_launcher_uses(folder, tmp_path):
    """A name may start with a capital, or be a keyword, if an underscore comes first."""
    text = (folder / "file.h").read_text() + (folder / "file_vulkan_launcher.h").read_text()
    takers = re.findall(r"(?ms)^static inline \w+ (?:sarek_own_)?my_(?:k|p|wipe)_\w+\([^{]*\bsize_t [vm]_.*?^}", text)
    words = sorted({"uint8_t", "uint16_t"} | {word for word in words_in("".join(takers)) if "sarek_" not in word})
    assert {"uint64_t", "VkResult", "clSetKernelArg", "cudaStream_t", "my_file_vulkan_kernels"} <= set(words)
    declared, passed = " ".join(f"(_{word} : uint64)" for word in words), " ".join(f"_{word}" for word in words)
    program = f"""
    type t = {{ uint64_t : uint64; uint32_t : uint32 }}
    let%kernel k {declared} (v : float32 vector) (last : t) = v.(global_idx_x) <- v.(global_idx_x) +. 1.0
    let%pipeline p {declared} (v : float32 vector) (last : t) =
      let zeros = Vector.create Float32 8 in
      for uint32_t = 1u to 2u do k {passed} zeros last; k {passed} v last done
    """
    write_launcher(analyse(program, "file", optimise=True, prefix="my_"), tmp_path)
    assert "} my_file_vulkan_kernels;" in (tmp_path / "file_vulkan_launcher.h").read_text()
    for compiler in (C, CXX):
        assert compile_only(compiler, tmp_path, "file_vulkan_launcher.h") == ""


def test_a_type_that_no_signature_has_takes_no_name(tmp_path):
    program = """
    module Inner = struct type point = { x : int32 } end
    type words = { count : int32 }
    type point = { y : float32 }
    let%pipeline first (v : int32 vector) (n : int32) =
      let inner = { Inner.x = n } in
      let stored = Vector.make n (n, n) in
      Device.iter n (fun i -> let (a, b) = stored.(i) in v.(i) <- (if a > b then { Inner.x = a } else inner).Inner.x)
    let%pipeline second (v : words vector) (p : point) =
      Device.sort_by (fun each -> Int64.of_int each.count) v
    """
    text = driver.header(analyse(program, "file"))
    (tmp_path / "file.h").write_text(text)
    declared = re.findall(r"(?m)^SAREK_ASSERT_LAYOUT\(sizeof\((\w*file_\w+)\)", text)
    # The last two are passed by value. The sort has a `words` too, but keeps it only in vectors.
    assert declared == ["file_words", "file_point", "sarek_own_file_pair_int32_int32", "sarek_own_file_point"]
    assert "int32_t count;\n} file_words;" in text and "float y;\n} file_point;" in text
    assert compile_only(C, tmp_path, "file.h") == ""
