"""Registers kernels and pipelines as torch operators.

`torch.library.custom_op` would do, but its wrappers for mutation and autograd cost several times as much as a launch.
"""

import re
import threading
from itertools import count
from typing import Any

import torch

from sarekc.runtime.errors import LaunchError
from sarekc.runtime.routine import Launcher
from sarekc.runtime.torch_schema import Schema

_NAME = re.compile(r"([A-Za-z_]\w*)::([A-Za-z_]\w*)", re.ASCII)


class _Operator:
    """One definition in torch's dispatcher. It is never removed, because compiled code may still refer to it."""

    def __init__(self, namespace: str, name: str, schema: Schema) -> None:
        self._name, self._schema = f"{namespace}::{name}", schema
        # The last one runs. A captured CUDA graph may still launch the code of an earlier one, so they are all kept.
        self._launchers: list[Launcher] = []
        self._successor: str | None = None
        self._library = library = torch.library.Library(namespace, "FRAGMENT")
        library.define(name + schema.text, tags=[torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides])
        torch.library.register_kernel(self._name, None, self._run, lib=library)
        torch.library.register_fake(self._name, self._trace, lib=library)
        library.impl(name, torch.library.fallthrough_kernel, "Autograd")
        self.overload = getattr(getattr(torch.ops, namespace), name).default

    def launch_with(self, launcher: Launcher, schema: Schema) -> None:
        self._launchers.append(launcher)
        self._schema, self._successor = schema, None

    def give_way_to(self, successor: "_Operator") -> None:
        self._successor = successor._name.replace("::", ".")

    def _trace(self, /, *arguments: Any, **_: Any) -> None:
        """The checks that need no memory. A gradient would be lost silently, so torch's `out=` forms refuse it too."""
        if self._successor is not None:
            raise LaunchError(
                f"`{self._name}` was registered again with other parameters, and is now `torch.ops.{self._successor}`"
            )
        if torch.is_grad_enabled():
            for place in self._schema.vectors:
                if arguments[place].requires_grad:
                    raise LaunchError(
                        f"`{self._name}` has no gradient, but `{self._schema.names[place]}` requires one; "
                        "call it in a `torch.autograd.Function`, or under `torch.no_grad()`"
                    )

    def _run(self, /, *arguments: Any, **shapes: Any) -> None:
        self._trace(*arguments)
        schema = self._schema
        for place in schema.vectors:
            if not arguments[place].is_contiguous():
                self._run_on_copies(arguments, shapes)
                return
        grid, block = map(shapes.get, schema.shape_names) if shapes else (None, None)
        self._launchers[-1](
            *(arguments if schema.is_flat else schema.kernel_arguments(arguments)), grid=grid, block=block
        )

    def _run_on_copies(self, arguments: tuple[Any, ...], shapes: dict[str, Any]) -> None:
        """Autograd hands a backward kernel whatever strides it likes, such as those of an expanded scalar."""
        copies = list(arguments)
        for place in self._schema.vectors:
            copies[place] = arguments[place].contiguous()
        self._run(*copies, **shapes)
        for place in self._schema.written:
            if copies[place] is not arguments[place]:
                arguments[place].copy_(copies[place])


_lock = threading.Lock()
# For each name that has been asked for, its operator for each schema that it has had.
_operators: dict[str, dict[str, _Operator]] = {}


def register(name: str, launcher: Launcher) -> Any:
    """A name that is registered again launches the new kernel. With another schema it needs a numbered name."""
    if not isinstance(name, str) or (parts := _NAME.fullmatch(name)) is None:
        raise ValueError(f"the name of an operator is a namespace and a name, such as `mylib::scale`, not {name!r}")
    if not isinstance(launcher, Launcher):
        raise TypeError(f"`custom_op` takes a kernel or pipeline of a loaded program, not a {type(launcher).__name__}")
    (namespace, own_name), schema = parts.groups(), Schema(launcher)
    with _lock:
        versions = _operators.setdefault(name, {})
        if schema.text not in versions:
            taken = getattr(torch.ops, namespace)
            if versions:
                own_name = next(each for n in count(2) if not hasattr(taken, each := f"{parts[2]}_{n}"))
            elif hasattr(taken, own_name):
                raise ValueError(f"torch already has an operator `{name}`")
            versions[schema.text] = _Operator(namespace, own_name, schema)
        current = versions[schema.text]
        for operator in versions.values():
            if operator is not current:
                operator.give_way_to(current)
        current.launch_with(launcher, schema)
    return current.overload
