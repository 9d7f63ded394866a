"""What is rebuilt after each kind of edit, under CMake's two generators and plain Make."""

import re

import pytest

from tests.support.tools import require

GENERATORS = {"Ninja": "ninja", "Unix Makefiles": "make"}


def kernel(name, value):
    return f"let%kernel {name} (x : int32 vector) = x.(global_idx_x) <- {value}\n"


SOURCES = {
    "a.sarek": kernel("first", "Near.value"),
    "near.sarek": "let value = Far.value + 1\n",
    "my lib/far.sarek": "let value = 4100\n",
    "b.sarek": kernel("other", "7"),
    "main.c": '#include <stdio.h>\n#include "a_opencl.h"\nint main(void) { return puts(a_opencl_source) < 0; }\n',
}
HEAD = "cmake_minimum_required(VERSION 3.20)\nproject(app {})\nfind_package(Sarekc 0.1 REQUIRED)\n"
MAKEFILE = """\
app: main.c gen/a.h gen/a_opencl.h gen/b.h gen/b_opencl.h
\t$(CC) -Igen main.c -o $@
gen/%.h gen/%_opencl.h: %.sarek
\tsarekc build "$<" -t opencl,vulkan --emit source,header,embed -I "my lib" --out-dir gen --depfile "gen/$*.d"
-include $(wildcard gen/*.d)
"""
STAMPED_MAKEFILE = """\
app: main.c gen/a.h gen/a_opencl.h gen/b.h gen/b_opencl.h
\t$(CC) -Igen main.c -o $@
gen/a.h gen/a_opencl.h: gen/a.stamp ;
gen/b.h gen/b_opencl.h: gen/b.stamp ;
gen/a.d gen/b.d:
gen/%.stamp: %.sarek gen/%.d
\tsarekc build "$<" -t opencl,vulkan --emit source,header,embed -I "my lib" --out-dir gen --depfile gen/$*.d --stamp $@
-include $(wildcard gen/*.d)
"""


def assert_settled(project, build, program):
    before = project.times(program)
    assert project.rebuilt_by(build) == []
    assert project.times(program) == before


def follow_edits(project, build, program):
    assert project.rebuilt_by(build) == ["a.sarek", "b.sarek"]
    assert "4101" in project.run(f"./{program}")
    assert_settled(project, build, program)

    project.write({"my lib/far.sarek": "let value = nothing\n"})
    for _ in range(2):
        assert "far.sarek:1:13: error[unknown-name]" in project.run(build, fails=True)
    project.write({"my lib/far.sarek": "let value = 4200\n"})
    assert project.rebuilt_by(build) == ["a.sarek"]
    assert "4201" in project.run(f"./{program}")

    (project.root / "near.sarek").unlink()
    assert "error[unknown-module]" in project.run(build, fails=True)
    project.write({"a.sarek": kernel("first", "4300") + kernel("second", "1")})
    assert project.rebuilt_by(build) == ["a.sarek"]
    assert "4300" in project.run(f"./{program}")
    project.write({"my lib/far.sarek": "let value = 0\n"})
    assert_settled(project, build, program)


def follow_an_edit_that_changes_no_output(project, build, program):
    before = project.times(program)
    project.write({"a.sarek": (project.root / "a.sarek").read_text() + "(* Only a comment. *)\n"})
    assert project.rebuilt_by(build) == ["a.sarek"]
    assert project.times(program) == before
    assert_settled(project, build, program)


def follow_a_deletion(project, build, program, output):
    path = project.root / output
    contents = path.read_bytes()
    path.unlink()
    project.run(build)
    assert path.read_bytes() == contents
    assert_settled(project, build, program)


def test_make_without_a_stamp(project):
    """This is the recipe of release 0.1.0, which settles only because every output is renewed."""
    require("make", "cc", "shaderc")
    project.write({**SOURCES, "Makefile": MAKEFILE})
    follow_edits(project, "make -j4", "app")
    project.run("touch a.sarek")
    assert [project.rebuilt_by("make -j4") for _ in range(2)] == [["a.sarek"], []]


def test_make_with_a_stamp(project):
    require("make", "cc", "shaderc")
    project.write({**SOURCES, "Makefile": STAMPED_MAKEFILE})
    follow_edits(project, "make -j4", "app")
    follow_an_edit_that_changes_no_output(project, "make -j4", "app")
    project.run("rm gen/a.d gen/a.h gen/a_opencl.h")
    assert [project.rebuilt_by(command) for command in ("make -j4", "make -q")] == [["a.sarek"], []]
    for output in ("gen/a_opencl.h", "gen/b.comp"):
        follow_a_deletion(project, "make -j4", "app", output)
    assert "is up to date" in project.run("make")


def test_make_sees_that_an_output_with_an_awkward_name_is_missing(project):
    require("make")
    rules = "k.stamp: k.sarek\n\tsarekc build $< -t cuda --out-dir 'a (b, [c] #$$%é' --depfile k.d --stamp $@\n"
    project.write({"Makefile": rules + "-include k.d\n", "k.sarek": kernel("fill", "7")})
    assert [project.rebuilt_by("make") for _ in range(2)] == [["k.sarek"], []]
    follow_a_deletion(project, "make", "k.stamp", "a (b, [c] #$%é/k.cu")


@pytest.mark.parametrize("generator", GENERATORS)
def test_cmake(project, generator):
    require("cmake", GENERATORS[generator], "cc", "shaderc")
    lists = """
        add_library(kernels INTERFACE)
        sarekc_add_kernels(kernels SOURCES a.sarek b.sarek TARGETS opencl vulkan
          EMIT source header embed spirv INCLUDE_DIRECTORIES "my lib")
        foreach(name app twin)
          add_executable(${name} main.c)
          target_link_libraries(${name} kernels)
        endforeach()
    """
    project.write({**SOURCES, "CMakeLists.txt": HEAD.format("C") + lists})
    project.configure(f"-G '{generator}'")
    build = "cmake --build build -j4"
    follow_edits(project, build, "build/app")
    follow_an_edit_that_changes_no_output(project, build, "build/app")
    for output in ("a_opencl.h", "a.first.spv"):
        follow_a_deletion(project, build, "build/app", f"build/kernels_sarekc/{output}")

    def shaders(suffix):
        return sorted(project.times(f"build/kernels_sarekc/*{suffix}"))

    assert shaders(".spv") == ["a.first.spv", "a.second.spv", "b.spv"]
    project.write({"a.sarek": kernel("second", "1")})
    assert project.rebuilt_by(build) == ["a.sarek"]
    assert shaders(".spv") + shaders(".comp") == ["a.spv", "b.spv", "a.comp", "b.comp"]
    nothing_done = re.compile("no work to do|Built target|dependencies of target")
    assert all(nothing_done.search(line) for line in project.run(build).splitlines())


@pytest.mark.parametrize("generator", GENERATORS)
def test_what_depends_on_a_target_follows_outputs_that_it_does_not_include(project, generator):
    """These are recipes of release 0.1.0, in which every edit renewed the header."""
    require("cmake", GENERATORS[generator], "cc")
    lists = """
        add_executable(app main.c)
        add_library(static STATIC)
        add_library(shared SHARED main.c)
        add_library(interface INTERFACE)
        foreach(name app static shared interface)
          sarekc_add_kernels(${name} SOURCES k.sarek TARGETS opencl EMIT source header)
        endforeach()
        target_sources(static PRIVATE main.c)
        add_executable(user main.c)
        target_link_libraries(user interface)
        add_executable(lister main.c ${CMAKE_BINARY_DIR}/interface_sarekc/k.h)
        target_include_directories(lister PRIVATE ${CMAKE_BINARY_DIR}/interface_sarekc)

        set(names app static shared user)
        set(folders app_sarekc static_sarekc shared_sarekc interface_sarekc)
        foreach(name folder IN ZIP_LISTS names folders)
          add_custom_command(TARGET ${name} POST_BUILD COMMAND cp ${folder}/k.cl ${name}-after.cl)
          add_custom_command(OUTPUT ${name}-rule.cl COMMAND cp ${folder}/k.cl ${name}-rule.cl DEPENDS ${name})
          add_custom_target(ship_${name} ALL DEPENDS ${name}-rule.cl)
        endforeach()
    """
    main = '#include "k.h"\nint main(void) { return 0; }\n'
    project.write({"CMakeLists.txt": HEAD.format("C") + lists, "main.c": main, "k.sarek": kernel("fill", "4100")})
    project.configure(f"-G '{generator}'")
    build = "cmake --build build -j4"
    project.run(f"{build} --target lister; {build}")

    project.write({"k.sarek": kernel("fill", "4200")})
    assert "main.c" not in project.run(build)
    assert ["4200" in path.read_text() for path in project.root.glob("build/*.cl")] == [True] * 8

    before = project.times("build/*.cl")
    project.write({"k.sarek": kernel("fill", "4200") + "(* Only a comment. *)\n"})
    assert not re.search("Building|Linking", project.run(build))
    assert project.rebuilt_by(build) == [] and project.times("build/*.cl") == before


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_rule_of_the_project_may_depend_on_an_output(project, generator):
    require("cmake", GENERATORS[generator])
    lists = """
        add_custom_target(code)
        sarekc_add_kernels(code SOURCES k.sarek ${MORE} TARGETS opencl EMIT source DEFINES n=${N})
        set(output ${CMAKE_BINARY_DIR}/code_sarekc/k.cl)
        add_custom_command(OUTPUT shipped.cl COMMAND cp ${output} shipped.cl DEPENDS ${output} VERBATIM)
        add_custom_target(ship ALL DEPENDS shipped.cl)
    """
    project.write({"CMakeLists.txt": HEAD.format("NONE") + lists, "k.sarek": "let n = 1\n" + kernel("fill", "n")})
    project.write({"more.sarek": "let n = 1\n"})
    # The last call is the first again, and must not be satisfied by what the first left behind.
    for value, more in (("4100", ""), ("4200", "more.sarek"), ("4100", "")):
        project.configure(f"-G '{generator}' -DN={value} -DMORE={more}")
        project.run("cmake --build build")
        assert value in (project.root / "build/shipped.cl").read_text()


@pytest.mark.parametrize("generator", GENERATORS)
def test_cmake_builds_one_file_twice_with_other_options(project, generator):
    require("cmake", GENERATORS[generator])
    lists = """
        add_custom_target(code ALL)
        add_subdirectory(sub)
    """
    calls = """
        sarekc_add_kernels(code SOURCES "my k.sarek" TARGETS all EMIT source manifest OUTPUT_DIRECTORY plain)
        sarekc_add_kernels(code SOURCES "my k.sarek" TARGETS cuda EMIT source OUTPUT_DIRECTORY tuned
          PREFIX tuned_ DEFINES "box={size=${SIZE};depth=2}" OPTIONS --line-directives)
    """
    source = "type t = {size : int32; depth : int32}\nlet box = {size = 1111; depth = 1}\n" + kernel("fill", "box.size")
    project.write({"CMakeLists.txt": HEAD.format("NONE") + lists, "sub/CMakeLists.txt": calls})
    project.write({"sub/my k.sarek": source})
    for size, builds in ((2222, 2), (3333, 1)):
        project.configure(f"-G '{generator}' -DSIZE={size}")
        assert project.rebuilt_by("cmake --build build -j4") == ["my k.sarek"] * builds
        tuned = (project.root / "build/sub/tuned/my k.cu").read_text()
        assert all(part in tuned for part in (str(size), "void tuned_fill(", "#line"))
    assert "1111" in (project.root / "build/sub/plain/my k.metal").read_text()
    assert project.rebuilt_by("cmake --build build") == []


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_generator_expression_gives_any_number_of_arguments(project, generator):
    require("cmake", GENERATORS[generator])
    lists = """
        add_custom_target(code ALL)
        sarekc_add_kernels(code SOURCES k.sarek TARGETS cuda EMIT source
          OPTIONS $<$<CONFIG:Debug>:--debug> "$<$<CONFIG:Debug>:--prefix;slow_>" "-Dbox={a=100;b=20}"
          DEFINES $<$<CONFIG:Debug>:size=2000> "table=[|1;3|]"
          INCLUDE_DIRECTORIES "$<$<CONFIG:Debug>:${CMAKE_SOURCE_DIR}/none;${CMAKE_SOURCE_DIR}/my debug>" release)
    """
    source = "type t = {a : int32; b : int32}\nlet box = {a = 0; b = 0}\nlet size = 1000\nlet table = [|0; 0|]\n"
    source += kernel("fill", "(assert (x.(0) > 0); Lib.base + size + box.a + box.b + table.(1))")
    project.write({"CMakeLists.txt": HEAD.format("NONE") + lists, "k.sarek": source})
    project.write({"my debug/lib.sarek": "let base = 70000", "release/lib.sarek": "let base = 80000"})
    for configuration, entry, value in (("Release", "fill", "81123"), ("Debug", "slow_fill", "72123")):
        project.configure(f"-G '{generator}' -DCMAKE_BUILD_TYPE={configuration}")
        project.run("cmake --build build")
        text = (project.root / "build/code_sarekc/k.cu").read_text()
        assert f"void {entry}(" in text and value in text
        assert ("assert" in text) == (configuration == "Debug")


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_record_stays_whole_and_a_relative_folder_starts_at_the_sources(project, generator):
    require("cmake", GENERATORS[generator])
    spellings = [
        "{}={{a={};b=1}}",
        "{}={{a={}$<SEMICOLON>b=1}}",
        "$<IF:$<CONFIG:Release>,{}={{a={}$<SEMICOLON>b=1}},wrong>",
        "$<$<CONFIG:Release>:{}={{a={};b=1}}>",
        "{}={{a={}$<TARGET_PROPERTY:code,REST>}}",
    ]
    defines = " ".join(f'"{each.format(f"d{n}", 10**n)}"' for n, each in enumerate(spellings))
    options = " ".join(f'"{each.format(f"-Do{n}", 2 * 10**n)}"' for n, each in enumerate(spellings))
    lists = f"""
        add_custom_target(code ALL)
        set_property(TARGET code PROPERTY REST " ;b=1")
        sarekc_add_kernels(code SOURCES k.sarek TARGETS cuda EMIT source DEFINES {defines} OPTIONS {options}
          INCLUDE_DIRECTORIES $<$<CONFIG:Release>:off> "$<1:none;my lib>" $<CONFIG>/inc)
    """
    names = [f"{kind}{n}" for kind in "do" for n in range(len(spellings))]
    source = "type t = {a : int32; b : int32}\n" + "".join(f"let {name} = {{a = 0; b = 0}}\n" for name in names)
    source += kernel("fill", " + ".join(["A.n", "B.n", "C.n", *(f"{name}.a * {name}.b" for name in names)]))
    project.write({"CMakeLists.txt": HEAD.format("NONE") + lists, "k.sarek": source})
    project.write(dict.fromkeys(("off/a.sarek", "my lib/b.sarek", "Release/inc/c.sarek"), "let n = 100000"))
    project.configure(f"-G '{generator}' -DCMAKE_BUILD_TYPE=Release")
    project.run("cmake --build build")
    assert "333333" in (project.root / "build/code_sarekc/k.cu").read_text()


@pytest.mark.parametrize("generator", GENERATORS)
def test_cmake_adds_fast_entries_and_removes_their_files_again(project, generator):
    require("cmake", GENERATORS[generator], "shaderc")
    lists = """
        add_custom_target(code ALL)
        sarekc_add_kernels(code SOURCES k.sarek TARGETS all ${FAST} EMIT source header embed spirv)
    """
    project.write({"CMakeLists.txt": HEAD.format("NONE") + lists, "k.sarek": kernel("fill", "7")})
    for keyword, added in (("OPTIMISE", ["k.fill_widened.comp", "k.fill_widened.spv"]), ("", [])):
        project.configure(f"-G '{generator}' -DFAST={keyword}")
        assert [project.rebuilt_by("cmake --build build") for _ in range(2)] == [["k.sarek"], []]
        folder = project.root / "build/code_sarekc"
        assert sorted(path.name for path in folder.glob("*_widened*")) == added
        for name in ("k.cu", "k.cl", "k.metal", "k.h", "k_vulkan.h"):
            assert ("fill_widened" in (folder / name).read_text()) == bool(added)
        assert (folder / "k.comp").is_file() and (folder / "k.spv").is_file()


@pytest.mark.parametrize("generator", GENERATORS)
def test_cmake_follows_a_tuning_file(project, generator):
    require("cmake", GENERATORS[generator])
    lists = """
        add_custom_target(code ALL)
        sarekc_add_kernels(code SOURCES k.sarek TARGETS cuda EMIT source TUNING "my gpu.toml")
    """
    project.write({"CMakeLists.txt": HEAD.format("NONE") + lists, "k.sarek": "let n = 1\n" + kernel("fill", "n")})
    project.write({"my gpu.toml": ""})
    project.configure(f"-G '{generator}'")
    for value in ("4100", "4200"):
        project.write({"my gpu.toml": f"n = {value}\n"})
        assert [project.rebuilt_by("cmake --build build") for _ in range(2)] == [["k.sarek"], []]
        assert value in (project.root / "build/code_sarekc/k.cu").read_text()


def test_cmake_emits_the_vulkan_launcher_by_default(project):
    require("cmake", "ninja", "cc", "shaderc", "vulkan/vulkan.h")
    lists = "add_library(app main.c)\nsarekc_add_kernels(app SOURCES k.sarek TARGETS vulkan)\n"
    main = '#include "k_vulkan.h"\n#include "k_vulkan_launcher.h"\nk_vulkan_kernels kernels;\n'
    project.write({"CMakeLists.txt": HEAD.format("C") + lists, "k.sarek": kernel("fill", "7"), "main.c": main})
    project.configure("-G Ninja")
    assert [project.rebuilt_by("cmake --build build") for _ in range(2)] == [["k.sarek"], []]


def test_cmake_settles_when_a_file_gives_no_output(project):
    require("cmake", "ninja")
    lists = "add_custom_target(code ALL)\nsarekc_add_kernels(code SOURCES none.sarek TARGETS vulkan EMIT spirv)\n"
    project.write({"CMakeLists.txt": HEAD.format("NONE") + lists, "none.sarek": ""})
    project.configure("-G Ninja")
    assert [project.rebuilt_by("cmake --build build") for _ in range(2)] == [["none.sarek"], []]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("nothing SOURCES a.sarek TARGETS cuda", "`nothing` is not a target"),
        ("code a.sarek TARGETS cuda", "expected a keyword such as SOURCES before `a.sarek`"),
        ("code SOURCES a.sarek", "SOURCES and TARGETS are both needed"),
        ("code SOURCES a.sarek TARGETS sycl", "not `sycl`"),
        ("code SOURCES a.sarek TARGETS cuda EMIT cubin", "not `cubin`"),
        ("code SOURCES a.sarek sub/a.sarek TARGETS cuda", "give one another OUTPUT_DIRECTORY"),
    ],
)
def test_cmake_explains_a_wrong_call(project, call, message):
    require("cmake", "make")
    project.write({"CMakeLists.txt": HEAD.format("NONE") + f"add_custom_target(code)\nsarekc_add_kernels({call})\n"})
    assert message in " ".join(project.configure(fails=True).split())
