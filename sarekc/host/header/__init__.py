"""Writes the C headers through which a host program launches kernels and pipelines, and embeds their code."""
