"""Every built-in type and function, as data."""
