"""Ninja Multi-Config, which keeps several configurations in one build tree."""

import pytest

from tests.build_systems.test_rebuilding import HEAD, kernel
from tests.support.tools import require

FILES = {
    "CMakeLists.txt": HEAD.format("C")
    + """
        add_executable(app main.c)
        add_library(own STATIC empty.c)
        target_link_libraries(app own)
        add_custom_command(TARGET own POST_BUILD COMMAND cp own_sarekc/$<CONFIG>/own.cl $<CONFIG>.cl)
        sarekc_add_kernels(own SOURCES own.sarek TARGETS opencl EMIT source embed
          DEFINES $<$<CONFIG:Debug>:n=4100> "$<$<CONFIG:Release>:n=4200>" OPTIONS "-Dbox={a=10;b=20}")
        sarekc_add_kernels(app SOURCES common.sarek TARGETS opencl EMIT embed OUTPUT_DIRECTORY common)
    """,
    "own.sarek": "type t = {a : int32; b : int32}\nlet box = {a = 0; b = 0}\nlet n = 0\n"
    + kernel("own", "n + box.a + box.b + Far.value"),
    "far.sarek": "let value = 1\n",
    "empty.c": "",
    "common.sarek": kernel("common", "7"),
    "main.c": '#include <stdio.h>\n#include "own_opencl.h"\n#include "common_opencl.h"\n'
    "int main(void) { return puts(own_opencl_source) < 0 || puts(common_opencl_source) < 0; }\n",
}
DEBUG, RELEASE = (f"cmake --build build --config {name}" for name in ("Debug", "Release"))


@pytest.fixture(autouse=True)
def files(project):
    require("cmake", "ninja", "cc")
    project.write(FILES)


def test_switching_between_configurations_rebuilds_nothing(project):
    project.configure("-G 'Ninja Multi-Config'")
    assert [project.rebuilt_by(build) for build in (DEBUG, RELEASE)] == [["common.sarek", "own.sarek"], ["own.sarek"]]
    assert all("no work to do" in project.run(build) for build in (DEBUG, RELEASE))
    assert "4131" in project.run("build/Debug/app") and "4231" in project.run("build/Release/app")

    project.write({"far.sarek": "let value = 2\n"})
    assert [project.rebuilt_by(build) for build in (RELEASE, DEBUG, RELEASE)] == [["own.sarek"], ["own.sarek"], []]
    assert "4132" in project.run("build/Debug/app") and "4232" in project.run("build/Release/app")
    assert "4132" in project.run("cat build/Debug.cl") and "4232" in project.run("cat build/Release.cl")


def test_a_cross_config_build_gives_each_configuration_its_own_options(project):
    project.configure("-G 'Ninja Multi-Config' -DCMAKE_CONFIGURATION_TYPES='Debug;Release' -DCMAKE_CROSS_CONFIGS=all")
    both = f"{RELEASE} --target app:all"
    assert project.rebuilt_by(both) == ["common.sarek", "own.sarek", "own.sarek"]
    assert "4131" in project.run("build/Debug/app") and "4231" in project.run("build/Release/app")
    assert [project.rebuilt_by(build) for build in (both, DEBUG)] == [[], []]
