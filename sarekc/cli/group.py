"""Defines the top-level `sarekc` command, which imports a subcommand only when it is used."""

import os
from importlib import import_module

import click

from sarekc import __version__
from sarekc.cli.failures import Status, report_failure

_COMMANDS = ("build", "check", "fmt", "run", "verify", "tune", "inspect", "lsp", "intrinsics", "devices", "cmake-dir")
_COMPLETION_VARIABLE = "_SAREKC_COMPLETE"


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"sarekc.cli.{name}"), name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            from sarekc.diagnostics.suggest import did_you_mean

            near = f"build {args[0]}" if args[0].endswith((".sarek", ".ml")) else did_you_mean(args[0], _COMMANDS)
            ctx.fail(f"there is no command `{args[0]}`" + (f"; did you mean `sarekc {near}`?" if near else ""))
        return super().resolve_command(ctx, args)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, "-V", "--version", message="sarekc %(version)s")
def sarekc() -> None:
    """Compile Sarek kernels to CUDA, OpenCL, Vulkan GLSL, Metal, HIP, WGSL and C for CPUs.

    \b
    Examples:
      sarekc build add.sarek --target all
      sarekc run add.sarek a=iota:8 b=iota:8 c=zeros:8
      eval "$(_SAREKC_COMPLETE=bash_source sarekc)"    # completion; also zsh and fish
    """


def dispatch(arguments: list[str]) -> int:
    """Runs a command line. This replaces click's `main`, which has other exit statuses for Ctrl-C and closed pipes."""
    try:
        if instruction := os.environ.get(_COMPLETION_VARIABLE):
            from click.shell_completion import shell_complete

            return shell_complete(sarekc, {}, "sarekc", _COMPLETION_VARIABLE, instruction)
        with sarekc.make_context("sarekc", arguments) as context:
            sarekc.invoke(context)
    except click.exceptions.Exit as ending:
        return ending.exit_code
    except Exception as problem:
        return report_failure(problem)
    return Status.DONE
