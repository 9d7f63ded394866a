(* An OCaml program with kernels in it, in each of the places where people put them. *)
module Device = Spoc_core.Device
module Vector = Spoc_core.Vector
module Std = Sarek_stdlib.Std
open Sarek

type float32 = float
type ('a, 'b) vector = ('a, 'b) Vector.t
type reading = Missing | Level of float32 [@@sarek.type]

let size = ref 1024
let[@sarek.module] rec gcd a b = if b = 0l then a else gcd b (a mod b)

let wave =
  [%kernel
    fun (a : float32 vector) (out : float vector) (n : int) ->
      let open Std in
      let tid = global_thread_id in
      if tid < n then out.(tid) <- Float32.sin a.(tid) +. float (gcd tid 12l)]

let distances =
  snd
    [%kernel
      fun (points : Geometry.point vector) (out : float32 Vector.t) ->
        let tid = Gpu.thread_idx_x + (block_dim_x * block_idx_x) in
        out.(tid) <- Geometry.distance points.(tid) { Geometry.x = 1.0; y = 0.0 }]

let () =
  let _, compiled =
    [%kernel
      let module Ranges = struct
        type range = { low : float32; high : float32 }
        let around (x : float32) : range = { low = x -. 1.0; high = x +. 1.0 }
      end in
      let check (r : range) (x : float32) : reading = if x >=. r.low && x <=. r.high then Level x else Missing in
      let centre : float32 = 3.0 in
      fun (values : float32 vector) ->
        let i = get_global_id 0 in
        values.(i) <- (match check (Ranges.around centre) values.(i) with Level x -> x | Missing -> -1.0)]
  in
  match compiled.Kirc_types.body_ir with
  | Some ir -> Execute.run ~device:(List.hd (Device.all ())) ~ir ~args:[ `Size !size ] ()
  | None -> failwith "no [%kernel here"
