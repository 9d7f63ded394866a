"""What a host needs to launch kernels: the ABI, the formulas that it evaluates, the manifest and the C header."""
