"""Reads from generated text what a host depends on, and leaves out the rest: layout, comments, qualifiers and bodies.

This reads the text and not the manifest, so that the two cannot drift apart unseen.
"""

import re
from pathlib import PurePath

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_QUALIFIER = re.compile(r"\b(const|restrict|__restrict__|volatile|__grid_constant__|precise)\b")
_SPELLINGS = {
    "int8": "signed char|char|int8_t",
    "uint8": "unsigned char|uchar|uint8_t",
    "int16": "short|int16_t",
    "uint16": "unsigned short|ushort|uint16_t",
    "int32": "int|int32_t",
    "uint32": "unsigned|unsigned int|uint|uint32_t",
    "int64": "long long|long|int64_t",
    "uint64": "unsigned long long|ulong|uint64_t",
    "float16": "__half|half|float16_t",
    "bfloat16": "__nv_bfloat16|bfloat|bfloat16_t",
    "float32": "float",
    "float64": "double",
    "bool": "bool",
}
_SCALARS = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings.split("|")}


def of_file(name, text):
    """A dict from each entry point, or for a header each function, to its interface."""
    readers = {".cu": _cuda, ".cl": _opencl, ".comp": _vulkan, ".metal": _metal, ".h": _header}
    return readers[PurePath(name).suffix](_COMMENT.sub(" ", text))


def _cuda(text):
    text = re.sub(r"__launch_bounds__\s*\([^)]*\)", "", text)
    kernels = re.findall(r'extern\s+"C"\s+__global__\s+void\s+(\w+)\s*\(([^)]*)\)', text)
    return {name: {"parameters": _declarations(parameters, ",")} for name, parameters in kernels}


def _opencl(text):
    kernels = re.findall(r"\b__kernel\s+void\s+(\w+)\s*\(([^)]*)\)", text)
    return {name: {"parameters": _declarations(parameters, ",")} for name, parameters in kernels}


def _vulkan(text):
    # A host sees this buffer only if it asks for it by defining the macro.
    text = re.sub(r"#ifdef SAREK_TABLE_BUFFER\n.*\n#else\n", "", text)
    found = {"buffers": {}, "push_constants": []}
    for layout, members in re.findall(r"layout\s*\(([^)]*)\)[\w\s]*\b(?:buffer|uniform)\s+\w+\s*\{(.*?)\}", text, re.S):
        settings = dict(re.findall(r"(\w+)\s*=\s*(\d+)", layout))
        if "push_constant" in layout:
            found["push_constants"] = _declarations(members, ";")
        else:
            # The first buffer at a binding is the vector. Any others view it as another type.
            vector = re.search(r"(\w+)\s*\[\s*\]", members)
            contents = [f"vector {vector[1]}"] if vector else _declarations(members, ";")
            found["buffers"].setdefault(f"set {settings.get('set', 0)}, binding {settings['binding']}", contents)
    found["block_constants"] = dict(re.findall(r"local_size_([xyz])_id\s*=\s*(\d+)", text))
    return {"main": found} if re.search(r"\bvoid\s+main\s*\(", text) else {}


def _metal(text):
    found = {}
    for name, parameters in re.findall(r"\bkernel\s+void\s+(\w+)\s*\((.*?)\)\s*\{", text, re.DOTALL):
        buffers = {}
        for type_, kind, parameter, index in re.findall(r"(\w+)\s*([*&])\s*(\w+)\s*\[\[buffer\((\d+)\)", parameters):
            block = kind == "&" and re.search(rf"struct\s+{type_}\s*\{{(.*?)\}}", text, re.DOTALL)
            buffers[f"buffer {index}"] = _declarations(block[1], ";") if block else [f"vector {parameter}"]
        found[name] = {"buffers": buffers}
    return found


def _header(text):
    """The result and parameter types of each function, as spelt, since a C host must spell them too."""
    found = {}
    for result, name, parameters in re.findall(r"static\s+inline\s+([\w\s*]+?)\s*\b(\w+)\s*\(([^)]*)\)", text):
        if not name.startswith("sarek_"):
            types = [re.sub(r"\w+\s*$", "", each) for each in parameters.split(",")]
            result, *types = (" ".join(re.findall(r"\w+|\*", each)) for each in (result, *types))
            found[name] = {"prototype": f"{result} ({', '.join(types)})"}
    return found


def _declarations(text, separator):
    """Each as `TYPE NAME`. A struct's name is free, and its layout is in the manifest."""
    found = []
    for declaration in text.split(separator):
        *words, name = re.findall(r"\w+|\*", _QUALIFIER.sub("", declaration)) or ["void"]
        if words:
            base = " ".join(word for word in words if word not in ("*", "__global"))
            found.append(
                f"{'global ' * ('__global' in words)}{_SCALARS.get(base, 'struct')}{'*' * ('*' in words)} {name}"
            )
    return found
