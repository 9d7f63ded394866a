"""What each statement declares about itself."""

from typing import NamedTuple

from sarekc.ir.operators import Scope
from sarekc.ir.symbols import Memory, Symbol, Var


class Effects(NamedTuple):
    """What a statement does, apart from evaluating its expressions and running its blocks."""

    defines: Symbol | None = None
    """The variable or private array that is in scope for the rest of the block."""
    binds: tuple[Var, ...] = ()
    """The variables that are in scope only in the statement's own blocks."""
    assigns: Var | None = None
    may_assign: tuple[Var, ...] = ()
    reads: tuple[Memory, ...] = ()
    writes: tuple[Memory, ...] = ()
    synchronises: Scope | None = None
    """The threads that must all reach the statement together."""
    is_observable: bool = False
    """It does something more that another thread or the user can notice, such as ordering memory or printing."""
    may_not_continue: bool = False
    """It may jump, fault or never end, so that the next statement does not run."""
