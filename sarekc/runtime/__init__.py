"""The real compilers and devices. Nothing here is loaded until it is asked for."""
