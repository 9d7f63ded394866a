"""The language server. It speaks the protocol, and leaves every question about a program to `sarekc.editing`.

The server's own process only keeps the buffers and converts positions. Each analysis runs in a worker process, which
`pool` may kill. `jobs` is the code that runs there, and it does not import the protocol's packages.
"""
