"""The TextMate grammar, under VS Code's own tokenizer: by chosen cases, and against the compiler's lexer."""

import json
import random
import re
from pathlib import Path

import pytest

from sarekc.diagnostics.diagnostic import CompileError
from sarekc.diagnostics.span import Source, Span
from sarekc.syntax import literals
from sarekc.syntax.lexer import KEYWORDS, LETS, lex
from tests.editors.extension import EXTENSION, run
from tests.support.own_files import own_sources

# `«text¦scope»` says that the innermost scope of that text is `scope`, or a kind of it. An empty one means none.
CASES = [
    '(* a (* b *) «"*)" c¦comment» *) «x¦»',
    "(* «'\"'¦comment» *) «x¦» (* «it's {|*)|} f'¦comment» *) «y¦»",
    "(*) «a¦comment»\n«b¦comment» *) ( «*¦keyword.operator» )",
    '"«(* a¦string»«\\"¦constant.character.escape»«%5.2f¦constant.other.placeholder»\n«b¦string»" «x¦»',
    '{cu|«a |} " b¦string.quoted.other»\n|cu} «x¦» {|«\\¦string»|} { «y¦» }',
    "«'a'¦string.quoted.single» «'a¦entity.name.type.parameter» «'\\''¦string» «x'¦» «f'a'¦»",
    *(
        f"«{each}¦constant.numeric.integer»"
        for each in ("7", "1_000l", "7L", "7u", "0xFF_ffU", "0o17", "0b1_0", "0x1e")
    ),
    *(f"«{each}¦constant.numeric.float»" for each in ("1.", "0.5G", "1e-3", "1_0.2_5E+7G", "0x1.8p3", "0x1p-2G")),
    *(f"«{each}¦invalid.illegal.number»" for each in ("1.0f", "7n", "1G", "0b2", "1.5L", "1e", "0x")),
    "«x1¦» «v2_5¦» «-¦keyword.operator»«1¦constant.numeric»",
    "«let%kernel¦keyword.other.extension» «k¦entity.name.function» («v¦» : «float32¦entity.name.type») = «v¦»",
    "«let%pipeline¦keyword.other.extension» «p¦entity.name.function» «let%shared¦keyword.other.extension» «s¦» =",
    "«[%kernel¦keyword.other.extension» «fun¦keyword» v -> v.%[«0¦constant»«]¦» «]¦keyword.other.extension»",
    "«[@@block¦entity.other.attribute-name» «32¦constant.numeric», [|8|]«]¦entity.other.attribute-name» «x¦»",
    "«for¦keyword.control»«[@unroll]¦entity.other.attribute-name» «i¦»",
    "«Vec3¦entity.name.namespace».«make¦» «M¦entity.name.namespace».«Some¦variable.other.enummember» «A¦entity».(x)",
    "«module¦keyword» «R¦entity.name.namespace» = «Float64¦entity.name.namespace» open «A.B¦entity.name.namespace»",
    "let «open¦keyword» «M¦entity.name.namespace» in let «module¦keyword» «N¦entity.name.namespace» = «struct¦keyword»",
    "let «rec¦storage.modifier» «f¦entity.name.function» x = 1 and «g¦entity.name.function» = fun x -> x",
    "let «x¦» = 1 in let «y¦» : «t¦entity.name.type» = «z¦» in let «a¦», b = c in let «d¦» (* e *) = 1",
    "type «'a¦entity.name.type.parameter» «t¦entity.name.type» = «A¦variable» of «int¦entity.name.type» | «B¦variable»",
    "type p = { «x¦» : «Real¦entity.name.namespace».«t¦entity.name.type»; «y¦» : («a¦entity», b) «c¦entity» }",
    "(f : «a¦entity.name.type» -> «b¦entity.name.type») «x¦» (fun x : «t¦entity.name.type» -> «y¦»)",
    "let f (v : \n«let¦keyword» «x¦» = 1",
    "a «+.¦keyword.operator» b «<-¦keyword.operator» c «:=¦keyword.operator» «d¦» «lsl¦keyword.operator» «model¦»",
    "«true¦constant.language» «global_idx_x¦support.variable» «mut¦support» «try¦invalid» «if'¦» «done_¦»",
    '«pragma¦keyword» ["unroll"] «pragma¦» x',
]
FENCES = [
    "«let¦»\n```sarek\n«let¦keyword» x = (* «open¦comment»\n```\n«let¦»",
    "~~~~sarek title\n\n«if¦keyword»\n~~~~\n```sareks\n«if¦»\n```",
]
MARK = re.compile(r"«([^¦]*)¦([^»]*)»")
# What the lexer could be led astray by. No piece makes a character literal of a line end, which a line cannot see.
PIECES = """(* *) (*) ( ) * " \\ \\" '"' 'a' 'a x' '\\'' {| |} {a| |a} { } [| |] [ ] [@a [%kernel .%[ let let%kernel rec
    and type of fun module open M M. : := -> = , ; | 1 1. 0x1 e p - _ L G u . if mod true try 😀""".split()  # noqa: SIM905


def scopes_of_characters(texts, grammar="source.sarek"):
    request = json.dumps([[grammar, text] for text in texts])
    results = json.loads(run("node", Path(__file__).with_name("tokenize.js"), cwd=EXTENSION, input=request))
    return [[scopes for text, scopes in tokens for _ in text] for tokens in results]


@pytest.mark.parametrize(("grammar", "cases"), [("source.sarek", CASES), ("text.html.markdown", FENCES)])
def test_chosen_cases(grammar, cases):
    wrong = []
    for case, scopes in zip(cases, scopes_of_characters([MARK.sub(r"\1", c) for c in cases], grammar), strict=True):
        for mark in MARK.finditer(case):
            start = len(MARK.sub(r"\1", case[: mark.start()]))
            found = {each[-1] if each else "" for each in scopes[start : start + len(mark[1])]}
            if not all(scope.startswith(f"{mark[2]}.") if mark[2] else not scope for scope in found):
                wrong.append((case, mark[0], found))
    assert wrong == []


def class_by_grammar(scopes):
    for prefix in ("comment", "string", "constant.numeric.integer", "constant.numeric.float", "invalid.illegal.number"):
        if any(scope.startswith(prefix) for scope in scopes):
            return prefix
    is_keyword = scopes and scopes[-1].startswith(("keyword", "storage", "constant.language", "invalid"))
    return "keyword" if is_keyword else "other"


def class_by_lexer(source, token):
    """None for punctuation and operators, which a grammar may colour as it likes."""
    if token.kind == "NUMBER":
        try:
            kind = literals.number(Span(source, token.start, token.end)).kind
        except CompileError:
            return "invalid.illegal.number"
        return "constant.numeric.integer" if kind == "int" else "constant.numeric.float"
    if token.kind in ("STRING", "OPEN_STRING", "CHARACTER", "QUOTED_EXTENSION"):
        return "string"
    if token.kind == "OPEN_COMMENT":
        return "comment"
    if "ATTRIBUTE" in token.kind or token.kind in ("LOWER", "UPPER", "TYPE_VARIABLE"):
        return "other"
    return "keyword" if token.text in KEYWORDS or token.kind in (*LETS, "PRAGMA", "[%kernel", "[%native") else None


def disagreements(sources):
    for source, scopes in zip(sources, scopes_of_characters([source.text for source in sources]), strict=True):
        tokens, comments = lex(source.text)
        parts = [(token.start, token.end, class_by_lexer(source, token)) for token in tokens]
        for start, end, expected in [*parts, *((start, end, "comment") for start, end in comments)]:
            found = {class_by_grammar(scopes[at]) for at in range(start, end) if source.text[at] != "\n"}
            if not found <= ({expected} if expected else {"keyword", "other"}):
                yield Span(source, start, end), source.text[start:end], expected, found
                break


def test_it_agrees_with_the_lexer_on_our_own_files():
    assert list(disagreements(own_sources())) == []


def test_it_agrees_with_the_lexer_on_every_keyword_and_on_nonsense():
    choose = random.Random(1).choice
    texts = ["".join(choose(PIECES) + choose(["", " ", " ", " \n "]) for _ in range(12)) for _ in range(1000)]
    assert list(disagreements([Source(repr(text), text) for text in [*KEYWORDS, *LETS, *texts]])) == []
