"""Registers kernels and pipelines as torch operators.

`torch.library.custom_op` would do, but its wrappers for mutation and autograd cost several times as much as a launch.
"""

import hashlib
import re
import threading
from functools import partial
from typing import Any, NoReturn

import torch
from torch import DispatchKey, DispatchKeySet
from torch.autograd.forward_ad import unpack_dual
from torch.utils.module_tracker import ModuleTracker

from sarekc.runtime import torch_arrays
from sarekc.runtime.errors import LaunchError
from sarekc.runtime.routine import Launcher
from sarekc.runtime.strides import may_overlap_itself
from sarekc.runtime.torch_schema import Schema

_NAME = re.compile(r"([A-Za-z_]\w*)::([A-Za-z_]\w*)", re.ASCII)
_AUTOGRAD_KEYS = (DispatchKey.AutogradFunctionality, DispatchKey.AutogradOther, DispatchKey.AutogradNestedTensor)
_PLAIN_KEYS = frozenset(
    DispatchKeySet(backend).add(autograd).raw_repr()
    for backend, autograd in [(DispatchKey.CPU, DispatchKey.AutogradCPU), (DispatchKey.CUDA, DispatchKey.AutogradCUDA)]
)


class _Operator:
    """One definition in torch's dispatcher. It is never removed, because compiled code may still refer to it.

    Torch's caches of compiled code know an operator only by its name, so that ends in a digest of the schema.
    """

    def __init__(self, namespace: str, name: str, schema: Schema) -> None:
        self._name, self._schema = f"{namespace}::{name}", schema
        # The last one runs. A captured CUDA graph may still launch the code of an earlier one, so they are all kept.
        self._launchers: list[Launcher] = []
        self.is_current = True
        own_name = f"{name}_{hashlib.sha256(schema.text.encode()).hexdigest()[:8]}"
        self._library = library = torch.library.Library(namespace, "FRAGMENT")
        library.define(own_name + schema.text, tags=[torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides])
        torch.library.register_kernel(f"{namespace}::{own_name}", None, self._run, lib=library)
        torch.library.register_fake(f"{namespace}::{own_name}", self._trace, lib=library)
        library.impl(own_name, self._run_for_autograd, "Autograd", with_keyset=True)
        self.packet = getattr(getattr(torch.ops, namespace), own_name)

    def launch_with(self, launcher: Launcher, schema: Schema) -> None:
        self._launchers.append(launcher)
        self._schema = schema

    def _run_for_autograd(self, keys: DispatchKeySet, /, *arguments: Any, **shapes: Any) -> None:
        """Refuses to lose a gradient silently. Only here do the tensors of `torch.func` show that they have one."""
        self._refuse_tangents(arguments)
        links = self._links(arguments) if torch.is_grad_enabled() else None
        # A second pass through the dispatcher would add half as much again to the time of a launch.
        if keys.raw_repr() in _PLAIN_KEYS:
            self._run(*arguments, **shapes)
        else:
            self.packet.default.redispatch(_after_autograd(keys), *arguments, **shapes)
        if links:
            for place in self._schema.written:
                arguments[place].sub_(sum(link.to(arguments[place].device) for link in links))

    def _refuse_tangents(self, arguments: tuple[Any, ...]) -> None:
        for place in self._schema.vectors:
            primal, tangent = unpack_dual(arguments[place])
            if tangent is not None:
                self._refuse_gradient(place, "has a tangent; call it in a `torch.autograd.Function` that has a `jvp`")
            # While forward mode is in use, every primal is a new view.
            if primal is arguments[place]:
                return

    def _links(self, arguments: tuple[Any, ...]) -> list[Any]:
        """Returns a zero for each vector that requires a gradient. Differentiating such a zero is an error.

        `create_graph` and `torch.func.grad` enable gradients in a `backward`, although they may never take a second
        derivative. So there the results depend on these zeros, and anywhere else the call is refused at once.
        """
        links, schema = [], self._schema
        for place in schema.vectors:
            if not arguments[place].requires_grad:
                continue
            if not ModuleTracker().is_bw:
                advice = "call it in a `torch.autograd.Function`, or under `torch.no_grad()`"
                self._refuse_gradient(place, f"requires one; {advice}")
            if not all(arguments[each].is_floating_point() for each in schema.written):
                self._refuse_second_derivative(place)
            links.append(link := arguments[place][None][:0].sum())
            link.register_hook(partial(self._refuse_second_derivative, place))
        return links

    def _refuse_second_derivative(self, place: int, *_: object) -> NoReturn:
        self._refuse_gradient(
            place, "requires one for a second derivative; in `backward`, call it in a `torch.autograd.Function` too"
        )

    def _refuse_gradient(self, place: int, complaint: str) -> NoReturn:
        raise LaunchError(f"`{self._name}` has no gradient, but `{self._schema.names[place]}` {complaint}")

    def _trace(self, /, *_: Any, **__: Any) -> None:
        if not self.is_current:
            raise LaunchError(
                f"`{self._name}` was registered again, and its parameters or the vectors that it writes have changed; "
                "use the operator that `custom_op` returned then"
            )

    def _run(self, /, *arguments: Any, **shapes: Any) -> None:
        if not self.is_current:
            self._trace()
        schema = self._schema
        for place in schema.vectors:
            if not arguments[place].is_contiguous() and self._needs_copy(place, arguments[place]):
                self._run_on_copies(arguments, shapes)
                return
        grid, block = map(shapes.get, schema.shape_names) if shapes else (None, None)
        self._launchers[-1](
            *(arguments if schema.is_flat else schema.kernel_arguments(arguments)), grid=grid, block=block
        )

    def _needs_copy(self, place: int, tensor: Any) -> bool:
        """A parameter that is a tensor takes any strides but that of its last axis."""
        if place not in self._schema.tensors:
            return not tensor.is_contiguous()
        return bool(tensor.ndim and tensor.stride(-1) != 1 and tensor.size(-1) > 1)

    def _run_on_copies(self, arguments: tuple[Any, ...], shapes: dict[str, Any]) -> None:
        """Autograd hands a backward kernel whatever strides it likes, such as those of an expanded scalar."""
        copies = list(arguments)
        for place in self._schema.vectors:
            if self._needs_copy(place, arguments[place]):
                copies[place] = arguments[place].contiguous()
        self._refuse_overlaps(arguments)
        self._run(*copies, **shapes)
        for place in self._schema.written:
            if copies[place] is not arguments[place]:
                arguments[place].copy_(copies[place])

    def _refuse_overlaps(self, arguments: tuple[Any, ...]) -> None:
        """The launch sees only the copies, and they never overlap."""
        schema = self._schema
        for written in schema.written:
            subject = f"`{schema.names[written]}` is written, so"
            if may_overlap_itself(arguments[written].shape, arguments[written].stride()):
                raise LaunchError(f"{subject} its elements must not share memory, as those of an expanded tensor do")
            for other in schema.vectors:
                if other != written and torch_arrays.may_overlap(arguments[written], arguments[other]):
                    raise LaunchError(
                        f"{subject} it must not overlap `{schema.names[other]}`; to work in place, use one parameter"
                    )


def _after_autograd(keys: DispatchKeySet) -> DispatchKeySet:
    """While torch traces, the set still has the keys that came before autograd."""
    while any(map(keys.has, _AUTOGRAD_KEYS)):
        keys = keys.remove(keys.highestPriorityTypeId())
    return keys


_lock = threading.Lock()
# For each name that has been asked for, its operator for each schema that it has had.
_operators: dict[str, dict[str, _Operator]] = {}


def register(name: str, launcher: Launcher) -> Any:
    """A name that is registered again launches the new kernel. With another schema, that takes a new operator."""
    if not isinstance(name, str) or (parts := _NAME.fullmatch(name)) is None:
        raise ValueError(f"the name of an operator is a namespace and a name, such as `mylib::scale`, not {name!r}")
    if not isinstance(launcher, Launcher):
        raise TypeError(f"`custom_op` takes a kernel or pipeline of a loaded program, not a {type(launcher).__name__}")
    (namespace, own_name), schema = parts.groups(), Schema(launcher)
    with _lock:
        versions, in_torch = _operators.setdefault(name, {}), getattr(torch.ops, namespace)
        if not versions and hasattr(in_torch, own_name):
            raise ValueError(f"torch already has an operator `{name}`")
        if schema.text not in versions:
            versions[schema.text] = _Operator(namespace, own_name, schema)
        current = versions[schema.text]
        current.launch_with(launcher, schema)
        for operator in versions.values():
            operator.is_current = operator is current
        setattr(in_torch, own_name, current.packet)
    return current.packet.default
