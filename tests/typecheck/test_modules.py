from pathlib import Path

import pytest

import sarekc
from sarekc.registry.registry import Registry
from sarekc.syntax.decode import read_source
from sarekc.typecheck.program import check_program
from tests.typecheck.checking import check, messages, type_of


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_file(name, text):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")

    return write_file


def test_a_file_beside_comes_before_one_on_the_path(write):
    write("near.sarek", "let x = Far.x")
    write("lib/near.sarek", "let x = true")
    write("lib/far.sarek", "let x = 1L")
    assert type_of("let it = Near.x", include_dirs=[Path("lib")]) == "int64"
    assert check("open Near open Far", include_dirs=[Path("lib")]).imports == ("near.sarek", "lib/far.sarek")


def test_a_file_is_read_once_so_its_types_agree(write):
    write("shapes.sarek", "type t = { x : int }")
    write("make.sarek", "let one = { Shapes.x = 1 }")
    assert type_of("let it : Shapes.t = Make.one") == "Shapes.t"


def test_a_pattern_may_open_a_module():
    shapes = "module M = struct type t = A of int64 | B type r = { x : bool } end "
    assert type_of(shapes + "let it = function M.(A n) -> n | M.(B) -> 0") == "M.t -> int64"
    assert type_of(shapes + "let it M.{ x } = x") == "M.r -> bool"
    assert messages(shapes + "let it M.(A _ | B) = B") == ["unknown constructor `B`"]


def test_include_names_a_file(write):
    write("lib/defs.sarek", "let x = 1u")
    assert type_of('let%sarek_include _ = "lib/defs.sarek" let it = Defs.x') == "uint32"
    assert messages('let%sarek_include _ = "gone.sarek" let it = Gone.x') == [
        "there is no other file `gone.sarek` beside this one or on `-I`"
    ]


def test_a_file_never_resolves_to_itself(write):
    write("warp.sarek", "")
    assert type_of("let it = Warp.reduce ( + ) 1l", name="warp.sarek") == "int32"


def test_a_users_file_hides_a_built_in_module_but_not_from_the_library(write):
    write("warp.sarek", "let reduce = true")
    assert type_of("let it = (Warp.reduce, Block.reduce ( + ) 1l, Sarek_stdlib.Warp.scan max 1u)") == (
        "bool * int32 * uint32"
    )


def test_a_users_file_hides_only_the_names_that_it_defines(write):
    write("array.sarek", "let mine = true")
    assert type_of("let it = (Array.mine, Array.fold_left ( + ) 0u (Array.make 2 1u))") == "bool * uint32"


def test_a_cycle_is_one_error(write):
    write("a.sarek", "let x = B.y")
    write("b.sarek", "let y = A.x + A.z")
    assert messages("let it = A.x") == ["these files need each other: a.sarek -> b.sarek -> a.sarek"]


def test_a_file_that_does_not_parse_is_reported_once(write):
    write("broken.sarek", "let x = (")
    first, second = messages("let a = Broken.x + Broken.y let b = 1 + true")
    assert (first, second) == (messages("let x = (")[0], "`true` has type bool, but an integer is expected")


def test_private_items_stay_in_their_file(write):
    write("lib.sarek", "type t = int [@@sarek.type_private] let[@sarek.module_private] a = 1 let b : t = a")
    assert type_of("let it = Lib.b") == "int32"
    assert messages("let x : Lib.t = Lib.a") == ["`Lib.t` is private to lib.sarek", "`Lib.a` is private to lib.sarek"]


def test_the_later_of_a_name_and_an_open_wins():
    module = "module M = struct let x = true end "
    assert type_of(module + "let x = 1l open M let it = x") == "bool"
    assert type_of(module + "open M let x = 1l let it = (x, M.(x), x)") == "int32 * bool * int32"


def test_a_module_does_not_export_what_it_opens():
    assert messages("module A = struct let x = 1 end module B = struct open A end let y = B.x") == ["`B` has no `x`"]


def test_a_pipeline_launches_an_imported_kernel(write):
    write("steps.sarek", "let%kernel clear (v : int vector) = v.(0) <- 0")
    program = check("let%pipeline p (v : int vector) = Steps.clear v")
    assert (program.kernels, program.pipelines[0].body.kernels[0].name) == ((), "clear")


def test_a_host_file_lends_its_marked_items_whatever_its_kernels_need(write):
    write(
        "geometry.ml",
        """
        open Unix
        type point = { x : float32 } [@@sarek.type]
        let[@sarek.module] get p = p.x
        let gain = read_float ()
        let scale = [%kernel fun (v : float32 vector) -> v.(0) <- gain]
        """,
    )
    assert type_of("let it = Geometry.get") == "Geometry.point -> float32"
    assert messages("let%pipeline p (v : float32 vector) = Geometry.scale v") == [
        "`gain` is a host value, which a kernel cannot see"
    ]


def test_the_library_is_found_by_path():
    program = check("")
    assert program.library("Warp.reduce").span.source.name == "<stdlib>/warp.sarek"
    with pytest.raises(LookupError):
        program.library("Warp.nothing")


@pytest.mark.parametrize(
    "path", sorted(Path(sarekc.__file__).parent.glob("stdlib/*.sarek")), ids=lambda path: path.name
)
def test_the_library_draws_no_warning(path):
    assert check(f"module M = Sarek_stdlib.{path.stem.capitalize()}").warnings == ()
    assert check_program(read_source(path, is_library=True), registry=Registry()).warnings == ()
