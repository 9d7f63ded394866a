"""The compiler's documented limits. Exceeding one gives a located error with the code `limit`."""

MAX_FILE_BYTES = 4 * 1024 * 1024
"""The size of one source file."""

MAX_BRACKET_DEPTH = 1_000
"""The nesting depth of brackets, `begin`, `struct` and loop bodies."""

MAX_TREE_DEPTH = 10_000
"""The depth of a syntax tree. Each operator of a sum and each `else if` is a level; a chain of `let` and `;` is one."""

MAX_LITERAL_LENGTH = 2_000
"""The characters in one number."""

MAX_SYNTAX_ERRORS = 50
"""The syntax errors that are reported for one file."""

MAX_TYPE_SIZE = 10_000
"""The nodes in one fully expanded type."""

MAX_MATCH_STEPS = 2_000_000
"""The work of checking that one `match` is exhaustive."""

MAX_FILE_MATCH_STEPS = 4_000_000
"""The same for all the matches of a file and its imports, excluding work that is proportional to their text."""

MAX_INSTANCES = 64
"""The items of one `[@@types]` attribute."""

# Lowering. A step is the evaluation of one expression, each time that inlining or a compile-time loop reaches it.
MAX_CONSTANT_STEPS = 500_000
MAX_KERNEL_STEPS = 600_000
MAX_CALL_DEPTH = 1_000
MAX_HOST_EXPRESSION_NODES = 2_000
MAX_UNROLL = 4_096
MAX_NESTED_UNROLL = 16_384
MAX_ARRAY_BYTES = 1 << 20
MAX_TILE_BYTES = 1 << 20
MAX_BLOCK_THREADS = 1_024

MAX_DEFINITION_STEPS = 1_200_000
STEPS_PER_CHARACTER = 4
"""The budget for lowering one kernel, pipeline or constant, as `lower/budget.py` counts it."""

MAX_WRITTEN_NODES = 80_000
CHARACTERS_PER_WRITTEN_NODE = 4
"""The nodes of all the formulas of one pipeline, where a manifest or a header writes them out as trees."""

MAX_PIPELINE_DEPTH = 64
"""The nesting depth of the loops and branches that a host runs."""

MAX_GUARDED_CALLS = 1_000
"""The combinations of a pure helper and a pattern of missing arguments, in a kernel whose threads cooperate."""

MAX_BLOCK_DEPTH = 240
"""The nesting depth of branches and loops in a generated function. An `else if` is no deeper than its `if`."""
