"""Text to syntax tree: decoding, lexing, parsing, and the scanner for OCaml host files."""
