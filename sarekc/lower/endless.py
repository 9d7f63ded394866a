"""Detects a recursive function with no base case, so that it is rejected quickly and with a specific message."""

from collections.abc import Set

from sarekc.lower.tail_calls import short_circuit, spine_of
from sarekc.lower.values import Definition
from sarekc.typecheck import typed


def always_calls_itself(definition: Definition, ignored: Set[typed.Apply]) -> bool:
    """Tests whether every path through the body has a recursive call that is not in `ignored`.

    It is conservative, and returns False when unsure.
    """

    def on_every_path(node: typed.Expr | None) -> bool:
        match node:
            case typed.Apply() if short_circuit(node):
                return on_every_path(node.arguments[0])
            case typed.Apply():
                function, arguments, _ = spine_of(node)
                is_itself = isinstance(function, typed.Use) and function.binding is definition.binding
                is_a_call = is_itself and len(arguments) >= len(definition.parameters) and node not in ignored
                return is_a_call or any(map(on_every_path, arguments))
            case typed.Sequence():
                values = (step.value for step in node.steps if isinstance(step, typed.Let))
                return any(map(on_every_path, values)) or on_every_path(node.result)
            case typed.If():
                return on_every_path(node.condition) or (on_every_path(node.then) and on_every_path(node.otherwise))
            case typed.Match():
                return on_every_path(node.subject) or all(on_every_path(arm.body) for arm in node.arms)
            case typed.Assign():
                return on_every_path(node.value)
            case _:
                return False

    return on_every_path(definition.body)
