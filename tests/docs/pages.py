"""Runs the examples of a Markdown page, in order, in a scratch folder that has a link to `examples/`.

ocaml     A whole file. A first line such as `(* add.sarek *)` names it, and the page's other examples can then use it;
          any other is `k.sarek`. It must compile for all targets with nothing to report, unless its last comment
          states another command, the diagnostics, or both:
              (* sarekc run k.sarek v=zeros:4
                 error[out-of-range]: index 4 is out of range ... *)
c         If its first line is such as `/* main.c */`, it is saved under that name, for a command to compile.
console   Each `$ ` line is run by the shell, and must print what follows it. It must succeed unless that has "error".
python    Run, with the names that earlier blocks left. One with `device="cuda"` needs SAREKC_TEST_DEVICES=cuda.

In what is expected, `...` stands for any text. Blocks in other languages, such as `sh`, are not run.
`make golden` writes the real output wherever the page shows another, unless that has `...` in it.
"""

import io
import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from sarekc.cli.failures import Status
from sarekc.cli.main import main
from sarekc.runtime.errors import ToolchainError
from tests.runtime.torch_or_skip import import_torch
from tests.support.executors import executor_names
from tests.support.tools import missing

ROOT = Path(__file__).parents[2]
FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
FILE_NAME = re.compile(r"\(\* (\w+\.(?:sarek|ml))\b")
C_FILE_NAME = re.compile(r"/\* (\w+\.c) \*/")
OUTCOME = re.compile(r"(?ms)^\(\* (?=sarekc |error\[|warning\[)(?P<command>sarekc [^\n]*?)?\s*"
                     r"(?P<shown>(?:error|warning|note)\[.*?)? \*\)\n\Z")  # fmt: skip
COMMAND = re.compile(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)")


class Block(NamedTuple):
    language: str
    text: str
    start: int

    @property
    def file_name(self):
        named = FILE_NAME.match(self.text)
        return named[1] if named else "k.sarek"


class Difference(NamedTuple):
    """At `start`, the page shows one thing, and the example gave another."""

    start: int
    shown: str
    real: str


def blocks(page):
    return [Block(fence[1], fence[2], fence.start(2)) for fence in FENCE.finditer(page)]


def run_examples(page):
    """Works in the current folder, and gives the differences in order."""
    Path("examples").symlink_to(ROOT / "examples")
    for block in blocks(page):
        if block.language == "ocaml":
            Path(block.file_name).write_text(block.text, encoding="utf-8")
        elif block.language == "c" and (named := C_FILE_NAME.match(block.text)):
            Path(named[1]).write_text(block.text, encoding="utf-8")
    differences, names = [], {}
    for block in blocks(page):
        if block.language == "ocaml":
            differences += compile_block(block)
        elif block.language == "console":
            differences += run_commands(block)
        elif block.language == "python":
            run_python(block, names, page.count("\n", 0, block.start))
    return differences


def corrected(page, differences):
    for start, shown, real in reversed(differences):
        page = page[:start] + real + page[start + len(shown) :]
    return page


def agrees(shown, real):
    return re.fullmatch(".*".join(map(re.escape, shown.split("..."))), real, re.DOTALL) is not None


def compile_block(block):
    Path(block.file_name).write_text(block.text, encoding="utf-8")
    outcome = OUTCOME.search(block.text)
    command = (outcome and outcome["command"]) or f"sarekc check {block.file_name} -t all"
    real = "\n   ".join(diagnostics_of(command))
    if not (outcome and outcome["shown"]):
        assert not real, f"{block.text}\n{real}"
    elif not agrees(outcome["shown"], real):
        yield Difference(block.start + outcome.start("shown"), outcome["shown"], real)


def diagnostics_of(command):
    with redirect_stdout(text_stream()), redirect_stderr(text_stream()) as errors:
        main([*shlex.split(command)[1:], "--diagnostics", "json"])
    errors.seek(0)
    return ["{severity}[{code}]: {message}".format(**json.loads(line)) for line in errors]


def text_stream():
    return io.TextIOWrapper(io.BytesIO(), encoding="utf-8")


def run_commands(block):
    assert block.text.startswith("$ "), f"a console block starts with a command:\n{block.text}"
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": folders, "COLUMNS": "120", "NO_COLOR": "1", "PYTHONUTF8": "1"}
    for example in COMMAND.finditer(block.text):
        command, shown = example.groups()
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, shell=True, env=environment, encoding="utf-8", check=False, **streams)
        real = re.sub(r"(?m) +$", "", done.stdout)
        if done.returncode == Status.TOOLCHAIN and not ("error" in shown and agrees(shown, real)):
            missing(real)
        assert done.returncode == 0 or "error" in shown, f"$ {command}\n{real}"
        if not agrees(shown, real):
            yield Difference(block.start + example.start(2), shown, real)


def run_python(block, names, lines_before):
    # The empty lines make a traceback's line numbers those of the page.
    code = compile("\n" * lines_before + block.text, "the page", "exec")
    if 'device="cuda"' in block.text and "cuda" not in executor_names():
        return
    if "import torch" in block.text:
        import_torch()
    try:
        exec(code, names)
    except ToolchainError as absence:
        missing(str(absence))


def broken_links(path):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", path.read_text(encoding="utf-8")))
    for link in re.findall(r'(?:\]\(|(?:src|srcset|href)=")(?!\w+:)([^)"\s]+)', prose):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            yield link


def anchors(path):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", path.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
