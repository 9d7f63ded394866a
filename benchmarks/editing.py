"""Measures how soon `sarekc lsp` answers an edit to a file of 500 lines, over its standard input and output.

One file is made of the examples' kernels, and another is a single kernel, which is the worst case. The edits are in the
middle. No text is ever sent twice, so no answer comes from a cache. The exit status is 1 if, in the first file, more
than one answer in ten of any kind passes the threshold.
"""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

THRESHOLD_SECONDS = 0.2
LINES = 500
ROUNDS = 32
# The seconds between an answer and the next edit. After the longest, the server has begun to lower the file.
PAUSES = (0.05, 0.15, 0.3, 0.5)

EXAMPLES = Path(__file__).parent.parent / "examples"
EDITED = """\
type particle = { position : float32; speed : float32 }

let%kernel advance (particles : particle vector) (out : float32 vector) (step : float32) =
  let i = global_idx_x in
  let particle = particles.(i) in
  let moved = particle.position +. (step *. particle.speed) in
  out.(i) <- moved *. @
"""
CAPABILITIES = {
    "textDocument": {
        "hover": {"contentFormat": ["markdown"]},
        "completion": {
            "completionItem": {"documentationFormat": ["markdown"]},
            "completionList": {"itemDefaults": ["editRange"]},
        },
    }
}


def program() -> str:
    """At least `LINES` lines, with an `@` where the edits go."""
    parts = [path.read_text() for path in sorted(EXAMPLES.glob("*.sarek"))]
    parts.insert(len(parts) // 2, EDITED)
    # The examples use the same names for their constants, which one file could not tune.
    text = re.sub(r" \[@@tune .*?\]", "", "\n".join(parts))
    assert text.count("\n") >= LINES
    return text


def one_kernel() -> str:
    steps = [f"  let x{line + 1} = x{line} *. step +. out.(i) in\n" for line in range(LINES)]
    first, last = "  let x0 = 1.0 in\n" + "".join(steps[: LINES // 2]), "".join(steps[LINES // 2 :])
    return EDITED.replace("  out.(i) <-", f"{first}  out.(i) <-") + f"  ;\n{last}  out.(i) <- x{LINES}\n"


class Client:
    """The least that speaks the protocol, so that its own time does not count."""

    def __init__(self, path: Path, text: str) -> None:
        before, after = text.split("*. @\n")
        self._before, self._after, self._typed = f"{before}*. ", f"\n{after}", "1.0"
        self._numbers, self._version = count(1), 0
        self._document = {"uri": path.as_uri()}
        pipe = subprocess.PIPE
        self._server = subprocess.Popen([sys.executable, "-m", "sarekc", "lsp"], stdin=pipe, stdout=pipe)
        settings = {"includeDirectories": [str(EXAMPLES)]}
        self.request("initialize", {"capabilities": CAPABILITIES, "initializationOptions": settings})
        self._send("initialized", {})
        item = {"languageId": "sarek", "version": 0, "text": self._before + self._typed + self._after}
        self._send("textDocument/didOpen", {"textDocument": self._document | item})

    def _send(self, method: str, params: object, **more: object) -> None:
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self._server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._server.stdin.flush()

    def _receive(self, is_wanted: Callable[[dict], bool]) -> dict:
        while True:
            headers = dict(line.decode().split(": ") for line in iter(self._server.stdout.readline, b"\r\n"))
            if is_wanted(message := json.loads(self._server.stdout.read(int(headers["Content-Length"])))):
                return message

    def request(self, method: str, params: object) -> object:
        number = next(self._numbers)
        self._send(method, params, id=number)
        return self._receive(lambda message: message.get("id") == number)["result"]

    def _position(self, column: int) -> dict[str, int]:
        return {"line": self._before.count("\n"), "character": len(self._before.rpartition("\n")[2]) + column}

    def type(self, text: str) -> None:
        """Replaces what was last typed, with a new number before it and in place of each `#`."""
        place = {"start": self._position(0), "end": self._position(len(self._typed))}
        self._version += 1
        self._typed = f"#.0 *. {text}".replace("#", str(self._version))
        document = self._document | {"version": self._version}
        changes = [{"range": place, "text": self._typed}]
        self._send("textDocument/didChange", {"textDocument": document, "contentChanges": changes})

    def errors(self) -> list[str]:
        published = self._receive(lambda message: message.get("params", {}).get("version") == self._version)
        return [each["code"] for each in published["params"]["diagnostics"] if each["severity"] == 1]

    def at_cursor(self, method: str) -> dict:
        params = {"textDocument": self._document, "position": self._position(len(self._typed))}
        return self.request(f"textDocument/{method}", params)

    def offers(self, name: str) -> bool:
        return any(item["label"] == name for item in self.at_cursor("completion")["items"])

    def close(self) -> None:
        self.request("shutdown", None)
        self._send("exit", None)
        self._server.communicate()


# For each kind of answer: what is typed, and a function that waits for the answer and says whether it is right.
CASES: dict[str, tuple[str, Callable[[Client], bool]]] = {
    "Diagnostics, with no error": ("step", lambda client: client.errors() == []),
    "Diagnostics, with a misspelt name": ("stpe", lambda client: client.errors() == ["unknown-name"]),
    "Diagnostics, with a syntax error": ("(step +.", lambda client: client.errors() == ["syntax"]),
    "Hover, with uniformity": ("moved", lambda client: "Not uniform" in client.at_cursor("hover")["contents"]["value"]),
    "Completion of a name": ("mo", lambda client: client.offers("moved")),
    "Completion of a field": ("particle.", lambda client: client.offers("speed")),
    "Completion in a module": ("Float32.", lambda client: client.offers("sqrt")),
    "Completion in a half-written line": ("(step +. mo", lambda client: client.offers("moved")),
    "Diagnostics, with a new definition": ("step let constant_# = 1", lambda client: client.errors() == []),
}


def measure(client: Client, case: str) -> float:
    text, is_right = CASES[case]
    start = time.perf_counter()
    client.type(text)
    if not is_right(client):
        raise AssertionError(f"the answer is wrong: {case}")
    return time.perf_counter() - start


def measure_file(text: str, cases: list[str]) -> dict[str, list[float]]:
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        client = Client(Path(folder, "kernels.sarek"), text)
        assert client.errors() == []
        lines = len(text.splitlines())
        print(f"A file of {lines} lines had its first diagnostics {time.perf_counter() - start:.2f} s after the start.")
        times: dict[str, list[float]] = {case: [] for case in cases}
        for case, own in times.items():
            for number in range(ROUNDS):
                time.sleep(PAUSES[number % len(PAUSES)])
                own.append(measure(client, case))
        client.close()
    return times


def ninetieth(times: list[float]) -> float:
    return quantiles(times, n=10, method="inclusive")[-1]


def main() -> int:
    usual = measure_file(program(), list(CASES))
    # The last case ends the kernel at the cursor.
    worst = measure_file(one_kernel(), list(CASES)[:-1])
    print("\n| After an edit | Median | 90th percentile | Slowest | One kernel: median |\n|---|---|---|---|---|")
    for case, own in usual.items():
        figures = (median(own), ninetieth(own), max(own), *([median(worst[case])] if case in worst else []))
        cells = [f"{each * 1000:.0f} ms" for each in figures]
        print(f"| {case} | {' | '.join([*cells, ''][:4])} |")
    return int(max(map(ninetieth, usual.values())) > THRESHOLD_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
