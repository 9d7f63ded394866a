"""What a host program needs to launch kernels: the ABI, the formulas that it evaluates, the manifest and the C header."""
