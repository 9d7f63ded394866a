runtime! indent/ocaml.vim
