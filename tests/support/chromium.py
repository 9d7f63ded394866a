"""A device that runs generated WGSL in headless Chromium, where Tint compiles it and SwiftShader runs it.

Any message from Tint, even a warning, fails the compilation. Buffers stay in the browser between calls.
"""

import base64
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sarekc.runtime.compilers.browser import shared_browser
from sarekc.runtime.compilers.tint import check_text
from sarekc.runtime.device import Clear
from sarekc.runtime.devices.webgpu_contract import WebGpuDevice
from sarekc.runtime.errors import ToolchainError

SCRIPT = Path(__file__).with_suffix(".js")
MOST_SENT_BYTES = 8 << 20


class Handle(NamedTuple):
    number: int
    size: int


class Chromium(WebGpuDevice):
    name = "chromium"
    description = "SwiftShader, in headless Chromium"
    # All these devices keep their objects in one page.
    numbers = count()

    def __init__(self, emulates_warps=False):
        self.deferred, self.browser = [], None
        limits, subgroup_size = self.call("describe")
        super().__init__(limits, None if emulates_warps else subgroup_size)

    def call(self, *request):
        """Requests that have no result are deferred, and go along with the next one that has."""
        if self.browser is not (browser := shared_browser()):
            self.browser, self._stand_ins = browser, {}
            browser.call(f"async () => {{ globalThis.executor ??= await (async () => {{ {SCRIPT.read_text()} }})(); }}")
        requests, self.deferred = [*self.deferred, request], []
        return browser.call("(requests) => executor(requests)", requests)

    def create_module(self, file, text):
        if self.call("module", number := next(self.numbers), text):
            raise ToolchainError(check_text(file, text))
        return number

    def create_pipeline(self, shader, block):
        self.call("pipeline", number := next(self.numbers), shader.module, shader.entry.name, shader.constants(block))
        return number

    def reserve(self, size, stream):
        self.deferred.append(["reserve", *(handle := Handle(next(self.numbers), size))])
        return handle

    def free(self, handle, stream):
        self.deferred.append(["free", handle.number])

    def copy_in(self, handle, data):
        for start in range(0, data.size, MOST_SENT_BYTES):
            piece = data[start : start + MOST_SENT_BYTES].tobytes()
            self.deferred.append(["write", handle.number, start, encoded(piece + bytes(-len(piece) % 4))])
            if len(piece) == MOST_SENT_BYTES:
                self.call("submit", [])

    def copy_out(self, handle, data):
        for start in range(0, data.size, MOST_SENT_BYTES):
            piece = data[start : start + MOST_SENT_BYTES]
            words = self.call("read", handle.number, start, piece.size + -piece.size % 4)
            piece[:] = np.frombuffer(base64.b64decode(words), np.uint8, piece.size)

    def submit(self, commands):
        self.call("submit", [described(each) for each in commands])


def described(command):
    if isinstance(command, Clear):
        return {"clear": command.handle.number, "size": command.size}
    buffers = [handle.number for handle in command.buffers]
    return {"pipeline": command.pipeline, "buffers": buffers, "block": encoded(command.arguments), "grid": command.grid}


def encoded(data):
    return base64.b64encode(data).decode()
