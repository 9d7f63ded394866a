"""From the typed tree to IR, by partial evaluation: what is known at compile time is computed, and the rest emitted."""
