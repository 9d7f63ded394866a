"""Implements `sarekc lsp`."""

from importlib.util import find_spec

import click

from sarekc.runtime import installing
from sarekc.runtime.errors import ToolchainError


@click.command()
@click.option("--stdio", is_flag=True, expose_value=False, help="Has no effect. Some editors pass it.")
@click.option("--clientProcessId", expose_value=False, hidden=True)
def lsp() -> None:
    """Run the language server, on standard input and output.

    An editor starts this command. It gives diagnostics, hover, completion, navigation, renaming and formatting, and
    shows what a kernel becomes on a target.

    \b
    Example:
      sarekc lsp --stdio
    """
    if find_spec("pygls") is None:
        raise ToolchainError("the language server needs pygls", installing.extra("lsp").here())
    from sarekc.lsp.server import serve

    raise click.exceptions.Exit(serve())
