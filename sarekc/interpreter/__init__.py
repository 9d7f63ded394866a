"""The reference interpreter, which defines the language: it runs IR on NumPy arrays and reports faults."""
