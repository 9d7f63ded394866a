open Unix
type unmarked = { x : float }
let gain = read_float ()
let scale = [%kernel fun (v : float32 vector) (u : unmarked) -> v.(0) <- gain]
