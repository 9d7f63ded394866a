"""A compiler that crashes gives an exception or exit status 3, and the next compilation works."""

import os
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from sarekc import ToolchainError, load_source
from sarekc.runtime import compilers, worker
from sarekc.runtime.worker import call_in_worker
from tests.backends.building import files_of
from tests.cli.calling import environment, finish, spawn, start
from tests.support.tools import require

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these use Linux's signals and /proc")

# glslang follows `precise` to the third argument of a constructor that has one.
CRASHES_GLSLANG = "{\nstruct P { float x, y, z; }; P p[1] = {P(${x}, ${x}, ${x})}; precise float z = p[0].z + ${x};\n}"


def kernel_with(target, code):
    native = f'[%native {{ {target.replace("webgpu", "wgsl")} = "{code}"; default = () }}]'
    return f"let%kernel k (v : float32 vector) = let x = v.(0) in {native}; v.(0) <- x +. 1.0 [@@block 1] [@@grid 1]"


def python(script, tmp_path):
    (tmp_path / "script.py").write_text(script)
    command = [sys.executable, "-W", "error", "script.py"]
    done = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def worker_id():
    return call_in_worker("it crashed", os.getpid)


def test_one_worker_serves_every_call_even_after_an_exception():
    first = worker_id()
    with pytest.raises(ValueError, match="invalid literal"):
        call_in_worker("it crashed", int, "x")
    assert call_in_worker("it crashed", os.write, 1, b"noise") == 5
    assert worker_id() == first != os.getpid()


def test_a_crash_is_an_exception_with_the_last_words():
    first = worker_id()
    with pytest.raises(ToolchainError, match=r"^it crashed \(Aborted\):\nassertion failed$"):
        call_in_worker("it crashed", exec, "import os; os.write(2, b'assertion failed'); os.abort()")
    assert worker_id() != first


@contextmanager
def until_it_has_ended(process):
    handle = os.pidfd_open(process)
    yield
    assert select.select([handle], [], [], 120)[0]
    os.close(handle)


def keeper_id():
    return call_in_worker("it crashed", os.getppid)


def test_a_worker_that_was_killed_while_idle_is_replaced():
    first = worker_id()
    with until_it_has_ended(keeper_id()):
        os.kill(first, signal.SIGKILL)
    assert worker_id() != first


def test_an_idle_worker_retires_and_is_replaced():
    first = worker_id()
    with until_it_has_ended(keeper_id()):
        call_in_worker("it crashed", exec, "from sarekc.runtime import worker; worker._IDLE_SECONDS = 0")
    assert worker_id() != first


def test_a_worker_that_retires_as_it_is_asked_has_not_crashed():
    first = worker_id()
    call_in_worker("it crashed", exec, f"import os; os.getpid() == {first} and os._exit(0)")
    assert worker_id() != first
    with pytest.raises(ToolchainError, match="exit status 0"):
        call_in_worker("it crashed", os._exit, 0)


def test_a_function_may_retire_its_worker():
    first = worker_id()
    with until_it_has_ended(keeper_id()):
        call_in_worker("it crashed", worker.retire)
    assert worker_id() != first


def test_each_set_of_variables_has_a_worker_of_its_own():
    for _ in range(2):
        assert call_in_worker("it crashed", os.getenv, "COLOUR", variables=(("COLOUR", "red"),)) == "red"
        assert call_in_worker("it crashed", os.getenv, "COLOUR") is None


def test_a_worker_ends_with_its_caller_and_is_not_its_child(tmp_path):
    script = """
import os
from sarekc.runtime.worker import call_in_worker
print(call_in_worker("", abs, -7))
try:
    os.waitpid(-1, os.WNOHANG)
except ChildProcessError:
    print("no child")
"""
    assert python(script, tmp_path) == ["7", "no child"]
    with until_it_has_ended(keeper_id()):
        call_in_worker("it crashed", exec, "from sarekc.runtime import worker; worker._IDLE_SECONDS = 3600")
        worker.stop_workers()


def test_a_caller_may_close_every_descriptor_and_reuse_the_numbers(tmp_path):
    script = """
import os
from sarekc.runtime.worker import call_in_worker
call_in_worker("", abs, -1)
os.closerange(3, 64)
files = [os.open("mine", os.O_RDWR | os.O_CREAT) for _ in range(12)]
print(call_in_worker("", abs, -7), sum(os.fstat(file).st_size for file in files), flush=True)
os._exit(0)
"""
    assert python(script, tmp_path) == ["7 0"]


def test_a_worker_needs_no_temporary_folder(monkeypatch, tmp_path):
    worker.stop_workers()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    assert worker_id() != os.getpid()
    with pytest.raises(ToolchainError, match=r"^it crashed \(Aborted\)$"):
        call_in_worker("it crashed", os.abort)


def test_threads_get_their_own_answers():
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda n: call_in_worker("it crashed", abs, -n), range(200))) == list(range(200))


def test_an_application_that_is_not_python_is_not_started_again(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/application")
    assert worker_id() == os.getpid()


def test_an_interpreter_that_does_not_start(monkeypatch):
    worker.stop_workers()
    monkeypatch.setenv("PYTHONHOME", "/nowhere")
    with pytest.raises(ToolchainError, match="did not start as a worker"):
        worker_id()


def test_the_main_module_runs_once_and_neither_a_fork_nor_ctrl_c_confuses_the_answers(tmp_path):
    script = """
import os
from sarekc.runtime.worker import call_in_worker
print("started", flush=True)
first = call_in_worker("", os.getpid)
if os.fork() == 0:
    print(call_in_worker("", os.getpid) not in (first, os.getpid()))
    raise SystemExit
os.wait()
print(call_in_worker("", os.getpid) == first)
try:
    call_in_worker("", exec, f"import os, signal; os.kill({os.getpid()}, signal.SIGINT); signal.pause()")
except KeyboardInterrupt:
    print(call_in_worker("", abs, -7))
"""
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)" + script
    assert python(script, tmp_path) == ["started", "True", "True", "7"]


def test_nvrtc_and_shaderc_are_never_loaded_by_the_caller(tmp_path):
    require("nvrtc", "shaderc")
    script = """
from pathlib import Path
from sarekc.ir.target import target_names
from sarekc.runtime import compilers
from tests.backends.building import files_of
for target in ("cuda", "vulkan"):
    compilers.describe_compiler(target)
    compilers.validate(*files_of("let%kernel k (v : int32 vector) = v.(0) <- 1", target))
print([line for line in Path("/proc/self/maps").read_text().splitlines() if "nvrtc" in line or "shaderc" in line])
"""
    assert python(script, tmp_path) == ["[]"]


def test_shaderc_crashes_under_the_command(tmp_path):
    require("shaderc")
    (tmp_path / "k.sarek").write_text(kernel_with("vulkan", CRASHES_GLSLANG))
    result = spawn("build", "k.sarek", "-t", "vulkan", "--validate", cwd=tmp_path)
    assert result.status == 3
    assert "crashed" in result.err


def sabotage(module, name, variables=()):
    """Makes a function abort in the worker, for a compiler that no known input crashes."""
    code = f"import os, {module}; {module}.{name} = lambda *_: os.abort()"
    call_in_worker("it crashed", exec, code, variables=variables)


def test_nvrtc_crashes():
    require("nvrtc")
    (file,) = files_of(kernel_with("cuda", ""), "cuda")
    worker.stop_workers()
    sabotage("sarekc.runtime.compilers.nvrtc", "_bindings")
    with pytest.raises(ToolchainError, match=r"NVRTC crashed on k\.cu \(Aborted\)"):
        compilers.validate(file)
    assert ".entry k(" in compilers.to_ptx(file)


def check_survival(device, code, message):
    v = np.zeros(1, np.float32)
    with pytest.raises(ToolchainError, match=message):
        load_source(kernel_with(device, code), device).k(v)
    load_source(kernel_with(device, ""), device).k(v)
    assert v[0] == 1


def test_shaderc_crashes_in_a_launch():
    require("vulkan")
    check_survival("vulkan", CRASHES_GLSLANG, "(shaderc|glslc) crashed")


def started_kernel(tmp_path):
    """The command, and the id of its child, once that is running a kernel that never ends."""
    (tmp_path / "k.sarek").write_text(
        'let%kernel k (v : int32 vector) = Printf.printf "running\\n"; while v.(0) = 0 do () done [@@block 1]'
    )
    process = start("run", "k.sarek", "v=[0]", cwd=tmp_path, env={"PYTHONUNBUFFERED": "1"})
    assert b"running" in process.stdout.readline()
    (child,) = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return process, int(child)


def test_a_crash_at_any_moment_of_a_run_is_status_3(tmp_path):
    process, child = started_kernel(tmp_path)
    os.kill(child, signal.SIGSEGV)
    result = finish(process)
    assert result.status == 3
    assert "a driver or its compiler crashed (Segmentation fault)" in result.err


def test_killing_the_command_stops_its_kernel(tmp_path):
    process, _ = started_kernel(tmp_path)
    process.kill()
    # The pipes close only when the child has gone too.
    assert finish(process) == (-signal.SIGKILL, "", "")
