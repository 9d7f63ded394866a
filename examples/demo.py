"""`make demo`: builds every example for four targets, runs one, and draws the Mandelbrot set. It needs no GPU.

The kernels run as native code where there is a C compiler, and otherwise on the interpreter.
"""

import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np

import sarekc

EXAMPLES = Path(__file__).parent
OUT = Path("build/demo")
LIMIT = 96


def command(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "sarekc", *map(str, words)], check=True)


def build_examples() -> None:
    modules, needs_matrix_units = {"chunks"}, {"matmul_mma"}
    portable = [path for path in sorted(EXAMPLES.glob("*.sarek")) if path.stem not in modules | needs_matrix_units]
    command("build", *portable, "--target", "all", "--out-dir", OUT)
    command("build", EXAMPLES / "matmul_mma.sarek", "--target", "cuda,vulkan,metal", "--out-dir", OUT)
    print(f"Built {len(portable) + 1} examples into {OUT}. This is vector_add.cu:\n")
    print((OUT / "vector_add.cu").read_text(), flush=True)


def load_mandelbrot():
    """A compiler that is there may still lack the C library's headers, which only a build shows."""
    try:
        program = sarekc.load(EXAMPLES / "mandelbrot.sarek", "cpu")
        escape_steps(program, 1, 1)
    except sarekc.ToolchainError as absence:
        print(f"The interpreter will run the kernels, since {absence}\n")
        program = sarekc.load(EXAMPLES / "mandelbrot.sarek", "interp")
    return program


def escape_steps(program, width: int, height: int) -> np.ndarray:
    steps, pixel = np.zeros((height, width), np.int32), 3.0 / width
    corner = {"re": -2.2, "im": -pixel * (height - 1) / 2}
    program.mandelbrot(steps, corner, pixel, LIMIT)
    return steps


def write_png(path: Path, pixels: np.ndarray) -> None:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, _ = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b""))


def draw_mandelbrot(program) -> None:
    width = min(shutil.get_terminal_size().columns - 1, 78)
    for row in escape_steps(program, width, width * 3 // 4)[::2]:
        print("".join("@" if steps == LIMIT else " .:-=+*#"[min(steps // 3, 7)] for steps in row).rstrip())
    heat = np.sqrt(escape_steps(program, 800, 600) / LIMIT)
    stops, colours = (0, 0.35, 0.6, 0.99, 1), ((8, 30, 250, 255, 0), (12, 110, 200, 255, 0), (48, 200, 70, 255, 0))
    write_png(OUT / "mandelbrot.png", np.dstack([np.interp(heat, stops, channel) for channel in colours]).astype("u1"))
    painter = "Generated C" if program.device.name == "cpu" else "The interpreter"
    print(f"\n{painter} drew that with examples/mandelbrot.sarek. It is in colour in {OUT / 'mandelbrot.png'}.")


if __name__ == "__main__":
    build_examples()
    mandelbrot = load_mandelbrot()
    values = "a=iota:6", "b=[10,20,30,40,50,60]", "c=zeros:6", "--device", mandelbrot.device.name
    print("$ sarekc run examples/vector_add.sarek", *values, flush=True)
    command("run", EXAMPLES / "vector_add.sarek", *values)
    draw_mandelbrot(mandelbrot)
