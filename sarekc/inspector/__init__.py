"""The Inspector: an HTML page that shows a program beside its generated code."""
