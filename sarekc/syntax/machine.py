"""Runs the LALR tables over tokens, building the tree as it goes. It never recurses."""

from sarekc.diagnostics.diagnostic import error
from sarekc.diagnostics.limits import MAX_TREE_DEPTH
from sarekc.diagnostics.span import Source, Span
from sarekc.syntax import build
from sarekc.syntax.lexer import END, Token
from sarekc.syntax.tables import Start, load_tables


class Machine:
    """The parser's stack and its place in the tokens. Both stay as they are at an error, to explain it and go on.

    Entry `n` of the stack is `states[n]`, `values[n]`, the index `firsts[n]` of the value's first token, and the
    value's depth as a tree. Entry 0 has only a state.
    """

    def __init__(self, source: Source, tokens: list[Token], start: Start) -> None:
        self.source = source
        self.tokens = tokens
        self.position = 0
        self.tables = load_tables()
        self.last_state = self.tables.last_states[start]
        self.states = [self.tables.first_states[start]]
        self.values: list[object] = [None]
        self.firsts = [0]
        self.depths = [0]

    def run(self) -> bool:
        """True when the whole tree is in `values[-1]`; False at a token that does not fit.

        Raises `CompileError` for what fits the grammar but is refused by `build`.
        """
        resumed_at = self.position
        stack = self.states.copy(), self.values.copy(), self.firsts.copy(), self.depths.copy()
        self._read_up_to(len(self.tokens))
        if self.tokens[self.position].kind == END and self.states[-1] == self.last_state:
            return True
        # LALR may finish constructs on sight of a token that it then refuses. Read again, and stop short of that token.
        misfit, self.position = self.position, resumed_at
        self.states, self.values, self.firsts, self.depths = stack
        self._read_up_to(misfit)
        return False

    def _read_up_to(self, stop: int) -> None:
        table, rules = self.tables.states, self.tables.rules
        states = self.states
        while self.position < stop:
            token = self.tokens[self.position]
            kind = token.kind
            while (action := table[states[-1]].get(kind)) is not None and action < 0:
                made, size, function, kept = rules[~action]
                if size == 1 and function is None:
                    states[-1] = table[states[-2]][made]
                else:
                    self._reduce(made, size, function, kept)
            if action is None:
                return
            self._push(action, token, self.position, 0)
            self.position += 1

    def accepts(self, kind: str) -> bool:
        """Whether a token of this kind could come next."""
        return self.unfinished_before(kind) is not None

    def unfinished_before(self, kind: str) -> list[int] | None:
        """The index of each token that would still be on the stack if this kind came next; None if it cannot."""
        table = self.tables.states
        states = self.states.copy()
        untouched = len(states)
        while (action := table[states[-1]].get(kind)) is not None and action < 0:
            made, size, _, _ = self.tables.rules[~action]
            del states[len(states) - size :]
            untouched = min(untouched, len(states))
            states.append(table[states[-1]][made])
        if action is None:
            return None
        return [self.firsts[entry] for entry in range(untouched) if isinstance(self.values[entry], Token)]

    def unwind(self, height: int) -> None:
        del self.states[height:], self.values[height:], self.firsts[height:], self.depths[height:]

    def span(self, token: Token) -> Span:
        return Span(self.source, token.start, token.end)

    def _reduce(self, made: str, size: int, function: str | None, kept: tuple[int, ...]) -> None:
        base = len(self.states) - size
        first = self.firsts[base] if size else self.position
        depth = max(self.depths[base:], default=0)
        if function is None:
            value = self.values[base + kept[0]]
        else:
            span = Span(self.source, self.tokens[first].start, self.tokens[self.position - 1].end)
            value = getattr(build, function)(span, *[self.values[base + part] for part in kept])
            depth += not isinstance(value, list)
            if depth > MAX_TREE_DEPTH:
                message = f"this is nested deeper than the limit of {MAX_TREE_DEPTH:,} levels"
                raise error("limit", message, span, "name parts of it with `let`")
        self.unwind(base)
        self._push(self.tables.states[self.states[-1]][made], value, first, depth)

    def _push(self, state: int, value: object, first: int, depth: int) -> None:
        self.states.append(state)
        self.values.append(value)
        self.firsts.append(first)
        self.depths.append(depth)
