"""Differential testing for `sarekc verify`: runs one call on several devices and compares with the interpreter."""
