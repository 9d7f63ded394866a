"""All the nodes of the IR under one name, for `from sarekc.ir import nodes as ir`.

Each `Var` and private `Memory` is declared once, and is in scope to the end of its block. Expressions are pure, so
everything with an effect is a statement.
"""

from sarekc.ir.expressions import (
    Assume,
    Binary,
    Bitcast,
    Call,
    Const,
    Convert,
    Expr,
    Field,
    HasTag,
    Intrinsic,
    Lane,
    Length,
    Load,
    MakeRecord,
    MakeVariant,
    MakeVector,
    Payload,
    Position,
    Read,
    Reinterpret,
    Select,
    Unary,
    Zero,
    is_constant,
)
from sarekc.ir.program import Function, Kernel, Launch, Pipeline, Program, Routine, Shape, SizeCheck, Temporary
from sarekc.ir.statements import (
    Assign,
    AsyncCommit,
    AsyncWait,
    Atomic,
    Barrier,
    Block,
    Break,
    Check,
    Comment,
    Copy,
    Declare,
    Effects,
    Fence,
    For,
    If,
    IfDefined,
    Let,
    Native,
    Print,
    Return,
    Shuffle,
    Stmt,
    Store,
    TileLoad,
    TileMad,
    TileMap,
    TileStore,
    Vote,
    While,
)
from sarekc.ir.symbols import Memory, Parameter, Primitive, Symbol, Var

__all__ = [
    "Assign", "Assume", "AsyncCommit", "AsyncWait", "Atomic", "Barrier", "Binary", "Bitcast", "Block", "Break",
    "Call", "Check", "Comment", "Const", "Convert", "Copy", "Declare", "Effects", "Expr", "Fence", "Field", "For",
    "Function", "HasTag", "If", "IfDefined", "Intrinsic", "Kernel", "Lane", "Launch", "Length", "Let", "Load",
    "MakeRecord", "MakeVariant", "MakeVector", "Memory", "Native", "Parameter", "Payload", "Pipeline", "Position",
    "Primitive", "Print", "Program", "Read", "Reinterpret", "Return", "Routine", "Select", "Shape", "Shuffle",
    "SizeCheck", "Stmt", "Store", "Symbol", "Temporary", "TileLoad", "TileMad", "TileMap", "TileStore", "Unary",
    "Var", "Vote", "While", "Zero", "is_constant",
]  # fmt: skip
