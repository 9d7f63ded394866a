"""The intermediate representation: typed, monomorphic, first-order and structured."""
