"""Small programs, and ways to call the command."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "sarekc"]

ADD = """let%kernel add (a : float32 vector) (b : float32 vector) (c : float32 vector) =
  let i = global_idx_x in
  c.(i) <- a.(i) +. b.(i)
"""
ADD_VALUES = ("a=iota:4", "b=iota:4", "c=zeros:4")
TWO = """let gain = 2
let%kernel up (v : int32 vector) = v.(global_idx_x) <- v.(global_idx_x) + gain
let%kernel down (v : int32 vector) = v.(global_idx_x) <- v.(global_idx_x) - gain
"""
LAYER = """let%kernel scale (x : float32 vector) (y : float32 vector) (by : float32) =
  y.(global_idx_x) <- by *. x.(global_idx_x)
let%kernel relu (x : float32 vector) (y : float32 vector) = y.(global_idx_x) <- max x.(global_idx_x) 0.0
let%pipeline layer (x : float32 vector) (y : float32 vector) =
  let t = Vector.create Float32 (Vector.length x) in
  let u = Vector.create Float32 (Vector.length x) in
  scale x t 2.0;
  relu t u;
  scale u y 0.5
"""
WRONG = "let%kernel k (v : float32 vector) = v.(0) <- nothing\n"
DOUBLE = "let%kernel k (v : float64 vector) = v.(global_idx_x) <- 1.0\n"
WARNS = "let%kernel k (v : int32 vector) = v.(global_idx_x) <- (match v.(global_idx_x) with _ -> 1 | 0 -> 2)\n"


class Result(NamedTuple):
    status: int
    out: str
    err: str


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def tree(folder="."):
    """Every file and folder, hidden ones too, with its bytes."""
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def environment(**variables):
    return {**os.environ, "PYTHONPATH": str(ROOT), **variables}


def interruptible():
    """For `preexec_fn`. A process that a shell has put in the background ignores Ctrl-C, and so do its children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start(*arguments, env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.Popen([*COMMAND, *arguments], env=environment(**env or {}), **options)


def finish(process, given=None):
    try:
        streams = process.communicate(given, timeout=300)
    finally:
        process.kill()
    return Result(process.returncode, *(os.fsdecode(data or b"") for data in streams))


def spawn(*arguments, **options):
    """In a process of its own."""
    return finish(start(*arguments, **options))
