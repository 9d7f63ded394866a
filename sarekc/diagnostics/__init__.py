"""Spans, error codes, and how a diagnostic is shown."""
