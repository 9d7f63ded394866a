"""The language's definition: runs IR on NumPy arrays, and reports its faults."""
