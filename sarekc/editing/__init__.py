"""Answers what an editor asks about a program, in paths and character offsets. `lsp` adds the protocol."""
