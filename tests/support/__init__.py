"""What the tests share: the executors, and the check for a toolchain."""
