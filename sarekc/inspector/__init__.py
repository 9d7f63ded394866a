"""The Inspector: one page that shows a program beside the code that it became."""
