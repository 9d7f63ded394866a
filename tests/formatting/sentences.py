"""Random files that are derived from the grammar itself, so that a new rule is tested as soon as it is written."""

import functools
from collections import Counter, defaultdict

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.span import Source
from sarekc.syntax.lalr import load_parser
from sarekc.syntax.parser import parse_file

WORDS = {
    "LOWER": ("a", "x'", "e", "pragma_", "_u", "a_name_that_is_long_enough_to_fill_a_line_soon", "medium_sized_name"),
    "UPPER": ("M", "Some", "A_long_constructor_name"),
    "TYPE_VARIABLE": ("'a", "'element"),
    "NUMBER": ("1", "1.", "2.5e-3", "0x1F", "1_000L", "0xFp3"),
    "STRING": ('""', '"(* \\" *)"', '"two  \n\n   lines"', '"joined \\\n   up"', "{|a\n\t b |}", "{id| |} |id}"),
    "PRAGMA": ("pragma",),
    "ATTRIBUTE": ("[@unroll", "[@ a.b"),
    "ITEM_ATTRIBUTE": ("[@@block", "[@@requires"),
    "FLOATING_ATTRIBUTE": ("[@@@warning",),
    "PREFIX": ("~-", "!!", "?+"),
    "POWER": ("**", "lsl"),
    "MULTIPLY": ("*.", "/", "mod", "%"),
    "ADD": ("+|", "--"),
    "CONCATENATE": ("@@", "^"),
    "COMPARE": ("<", "|>", ">=.", "!="),
    "CONJUNCTION": ("&&", "&"),
    "DISJUNCTION": ("||", "or"),
}
COMMENTS = ("(* N *)", "(*N*)", '(* N (* é *) "*)" *)', "(* N  \n\n\t  more\n*)", "(* N " + "long " * 25 + "*)")
# These rules refuse most of what the grammar lets them have, so some of their symbols are chosen for them.
NARROWED = {
    "native": {"sequence": "{ fields }"},
    "intrinsic": {"binding": "( LOWER : any_type ) = { fields } item_attributes"},
    "include": {"binding": "_ = STRING"},
    "kernel": {"binding": "LOWER parameters annotation = sequence item_attributes"},
    "pipeline": {"binding": "LOWER = fun parameters -> sequence item_attributes"},
    "embedded_kernel": {"pattern": "LOWER", "sequence": "fun parameters -> sequence"},
    "shared": {"binding": "( LOWER : any_type ) = sequence item_attributes"},
    "superstep": {"binding": "LOWER attributes = sequence"},
}
# From the top, few derivations would have a budget left for the rules that lie deep.
FRAMES = (
    *(
        "<file>",
        "<item>",
        "<item>",
        "type <type_declarations>",
        "type ( <type_variables> ) t = { <field_declarations> }",
    ),
    *("let f = <sequence>", "let f = <operand>", "let f = <operand>", "let f = <application>", "let f = <bracketed>"),
    *("let f <closed_pattern> : <any_type> = <atom>", "let f = function <cases>", "let f = [| <array_elements> |]"),
    *("let f = if a then <atom> else <atom>", "let f = a <simple> ( fun <parameters> -> <sequence> )"),
)
RARE = {"attribute", "item_attribute", "any_type", "simple_pattern"}


@functools.cache
def grammar():
    """For each symbol that a file can have, its rules, the symbols of each, and the fewest tokens that each gives."""
    parser = load_parser()
    quoted = {terminal.name: terminal.pattern.value for terminal in parser.terminals}
    expansions = {}
    for rule in parser.rules:
        names = [quoted.get(symbol.name, symbol.name) for symbol in rule.expansion]
        if "RECOVERED_ITEMS" not in names and not rule.origin.name.startswith("lone_"):
            narrowed = NARROWED.get(rule.alias, {})
            # A keyword may have the name of a rule, so the rules' names are marked.
            expansions[rule] = [
                word if symbol.is_term or not word[0].islower() or word == "fun" else f"<{word}>"
                for name, symbol in zip(names, rule.expansion, strict=True)
                for word in narrowed.get(name, name).split()
            ]
    least = {f"<{rule.origin.name}>": 1000 for rule in expansions}
    for _ in least:
        sizes = {rule: sum(least.get(word, 1) for word in words) for rule, words in expansions.items()}
        for rule, size in sizes.items():
            least[f"<{rule.origin.name}>"] = min(least[f"<{rule.origin.name}>"], size)
    rules = defaultdict(list)
    for rule, words in expansions.items():
        rules[f"<{rule.origin.name}>"].append((rule, words, sizes[rule]))
    return dict(rules), least


def derive(rng, symbol, budget, used):
    rules, least = grammar()
    if symbol not in rules:
        return [rng.choice(WORDS.get(symbol, [symbol]))]
    choices = [each for each in rules[symbol] if each[2] <= max(budget, least[symbol] + (rng.random() < 0.1) * 4)]
    # There are ten levels of operators, which would use the whole budget if each were as likely as passing on.
    weights = [
        6 if len(choices) == 2 and len(words) == 1 else 0.3 if RARE & {word[1:-1] for word in words[1:]} else 1
        for _, words, _ in choices
    ]
    ((rule, words, size),) = rng.choices(choices, weights)
    used[rule] += 1
    shares = [(word in rules) * rng.random() * (1 + 4 * least.get(word, 0)) for word in words]
    spare = max(0, budget - size) / (sum(shares) or 1)
    parts = (
        derive(rng, word, least.get(word, 1) + spare * share, used) for word, share in zip(words, shares, strict=True)
    )
    return [token for part in parts for token in part]


def sentence(rng, coverage):
    """The tokens of a file that has no syntax errors. `coverage` counts its rules."""
    while True:
        used = Counter()
        budget = rng.choice((15, 40, 120))
        tokens = [token for symbol in rng.choice(FRAMES).split() for token in derive(rng, symbol, budget, used)]
        try:
            parse_file(Source("k.sarek", " ".join(tokens)))
        except CompileError:
            continue
        coverage.update(used)
        return tokens


def spaced(rng, tokens, spaces=(" ", " ", "\n", "\t \n   "), comment_rate=0.0):
    """A text of the tokens, and its comments, each of which has its own number."""
    pieces, comments = [], []
    for before, token in zip(["", *tokens], [*tokens, ""], strict=True):
        pieces.append(rng.choice(spaces))
        # The word `pragma` is a keyword only if its bracket comes next.
        while before != "pragma" and rng.random() < comment_rate:
            comments.append(rng.choice(COMMENTS).replace("N", f"#{len(comments)}#"))
            pieces += [comments[-1], rng.choice((*spaces, ""))]
        pieces.append(token)
    return "".join(pieces), comments
