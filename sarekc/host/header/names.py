"""Chooses a header's identifiers, which must be safe in C, in C++, and beside the host's own headers."""

import re
from collections.abc import Iterable

from sarekc.backends.entry_names import GENERATED_PREFIX, identifier, released_words
from sarekc.backends.printer.names import Namer, Scope

# Macros of common C libraries and of windows.h that a Sarek name could spell. CUDA's list has the keywords.
_MACROS = (
    "errno stdin stdout stderr complex imaginary noreturn math_errhandling offsetof typeof_unqual near far pascal "
    "cdecl small interface hyper major minor i386 sun st_atime st_ctime st_mtime sa_handler sa_sigaction si_addr "
    "si_pid si_status si_uid si_value h_addr h_errno s6_addr d_fileno I"
)
_MACRO_ENDINGS = ("ENTRY", "ENTRIES", "OPTIONS")
_TYPES = "size_t uintptr_t dim3 cl_int cl_mem cl_kernel cl_program cl_command_queue cl_device_id"
INTEGER_TYPES = tuple(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64))
# What else a function names, if it has a kernel's or a pipeline's parameters.
_LOCALS = (
    "args block call choice cursor described device entries entry grid host is_fast is_ready kernels layout maps "
    "max_grid memset missing offsets parameters queue slots sources state status stream temporaries vectors workspace "
    "workspace_size clReleaseMemObject clSetKernelArg VkCommandBuffer VkDescriptorBufferInfo VkResult"
)


class Names:
    """Those at file scope. All have the prefix, and none is an entry point, so the source may share a unit."""

    def __init__(self, prefix: str, entries: Iterable[str]) -> None:
        self._prefix = prefix
        self._taken = {*entries, *_MACROS.split(), *_TYPES.split()}
        self._macros = _MACROS.split()

    def avoid(self, entries: Iterable[str]) -> None:
        """Keeps the names that are claimed from now on apart from more entry points."""
        self._taken.update(entries)

    def claim(self, *words: str) -> str:
        """A name that a host may use. The manual must have it, since it may clash with one of the host's own."""
        stem = self._joined(words)
        # These beginnings and this ending belong to the support code, to OpenCL and to the C library.
        if re.match(rf"{GENERATED_PREFIX}(shape|vector|step|host|cursor|binding)$|cl_|CL_", stem):
            stem = f"my_{stem}"
        if stem.endswith("_t"):
            stem += "ype"
        name = self._distinct(stem)
        if words[-1] in _MACRO_ENDINGS:
            self._macros.append(name)
        return name

    def internal(self, *words: str) -> str:
        """A name that only generated code uses. Nothing in the support code starts as it does."""
        return self._distinct(f"{GENERATED_PREFIX}own_{self._joined(words)}")

    def _joined(self, words: Iterable[str]) -> str:
        return self._prefix + "_".join(identifier(word).rstrip("_") for word in words)

    def _distinct(self, stem: str) -> str:
        name, number = stem, 1
        while name in self._taken:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name

    def members(self, types: Iterable[str] = ()) -> Scope:
        """For the members of one struct. In C++, none may have the name of one of their `types`."""
        return Namer(released_words("cuda"), mentioned=[*self._macros, *_TYPES.split(), *types]).scope()

    def parameters(self) -> Namer:
        """Its scopes hide nothing that a launcher's body names. Ask once every name at file scope is claimed."""
        return Namer(released_words("cuda"), mentioned=[*self._taken, *INTEGER_TYPES, *_LOCALS.split()])
