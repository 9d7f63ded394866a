"""Every statement accounts for each of its fields, so that no walk or analysis can overlook one."""

from dataclasses import fields
from typing import get_args

import pytest

from sarekc.ir import nodes as ir
from sarekc.ir.operators import AtomicOp, Space
from sarekc.ir.types import Scalar


def fields_holding(statement, word):
    return [field.name for field in fields(statement) if word in str(field.type)]


@pytest.mark.parametrize("statement", get_args(ir.Stmt), ids=lambda statement: statement.__name__)
def test_a_statement_declares_its_expressions_and_blocks(statement):
    assert sorted(statement.evaluates) == sorted(fields_holding(statement, "expressions.Const"))
    assert list(statement.nests) == fields_holding(statement, "Block")


@pytest.mark.parametrize("statement", get_args(ir.Stmt), ids=lambda statement: statement.__name__)
def test_a_statement_declares_what_it_does_to_each_symbol(statement):
    symbols = {name: ir.Var(name, Scalar.INT32, None) for name in fields_holding(statement, "symbols.Var")}
    for name in fields_holding(statement, "symbols.Memory"):
        symbols[name] = ir.Memory(name, Space.VECTOR, Scalar.INT32, None)
    several = fields_holding(statement, "tuple[")
    given = {name: (symbol,) if name in several else symbol for name, symbol in symbols.items()}
    effects = statement(**{field.name: None for field in fields(statement)} | given).effects()
    accounted = {effects.defines, *effects.binds, effects.assigns, *effects.reads, *effects.writes}
    assert accounted - {None} == set(symbols.values())


@pytest.mark.parametrize("op", AtomicOp)
def test_only_an_atomic_load_leaves_its_memory_unwritten(op):
    memory = ir.Memory("v", Space.VECTOR, Scalar.INT32, None)
    effects = ir.Atomic(None, op, memory, None, (), None).effects()
    assert (bool(effects.reads), bool(effects.writes)) == (op is not AtomicOp.STORE, op is not AtomicOp.LOAD)
