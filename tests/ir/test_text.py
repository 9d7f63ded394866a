"""The IR as text."""

from sarekc.ir.text import program_text
from tests.lower.lowering import analysed

PROGRAM = """
type point = { x : int32; y : float32 }
let table = [| 1; 2 |]
let rec gcd a b = if b = 0 then a else gcd b (a mod b)

let%kernel k (points : point vector) (n : int32) =
  let%shared (s : int32) = 2 in
  let x = mut (gcd n table.(n land 1)) in
  for i = 1 downto 0 do let x = x + i in Atomic.store s i x done;
  barrier ();
  match if n > 0 then Some s.(0) else None with Some x -> points.(0).x <- x | None -> x := 1
[@@block 1] [@@grid 1]

let%pipeline twice (points : point vector) = k points 1; k points 2
"""


def test_shows_every_part_of_a_program(snapshot):
    assert program_text(analysed(PROGRAM).program) == snapshot
