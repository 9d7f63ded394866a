"""What the tests share: the five executors, and the check for a toolchain."""
