"""Source locations, diagnostics and their rendering, and the compiler's limits."""
