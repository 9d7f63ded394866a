"""The runtime: compiles generated code with vendor compilers and launches it on devices. It is imported on demand."""
