(* A library that the host and its kernels share. *)
open Spoc

type float32 = float
type point = { x : float32; y : float32 } [@@deriving show] [@@sarek.type]

let[@sarek.module_private] square (a : float32) : float32 = a *. a
let[@sarek.module] distance (p : point) (q : point) : float32 = sqrt (square (p.x -. q.x) +. square (p.y -. q.y))
let describe { x; y } = Printf.sprintf "(%f, %f)" x y
