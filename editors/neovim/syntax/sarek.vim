" Sarek has OCaml's tokens, and adds the numbers 7u, 7U and 0.5G.
runtime! syntax/ocaml.vim
syntax match ocamlNumber "\<\%(\d[0-9_]*\|0[xXoObB][0-9a-fA-F_]\+\)[uU]\>"
syntax match ocamlFloat "\<\d[0-9_]*\%(\.[0-9_]*\)\=\%([eE][-+]\=\d[0-9_]*\)\=G\>"
syntax match ocamlKeyword "\%(\<let\|\[\)\@3<=%\w\+"
let b:current_syntax = "sarek"
