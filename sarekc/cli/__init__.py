"""The command-line interface. Each subcommand has its own module."""
