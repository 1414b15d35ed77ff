"""The top-level command group: lazy import of subcommands, and conversion of exceptions to exit codes."""

import io
import sys
import warnings
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from poe_cvx import __version__
from poe_cvx.commands.messages import format_for_command_line
from poe_cvx.common.errors import DataWarning, InputError

# The subcommands under each heading of the help. Each is the attribute `command` of the module of that name.
HELP_SECTIONS = {
    "Get comparisons": ("collect", "ask", "import", "fetch"),
    "Learn, and check the proof": ("solve", "verify", "export", "path"),
    "Judge the result": ("report", "evaluate", "compare", "audit", "uncertainty", "judges", "groups"),
    "Use a model": ("recommend", "embed", "predict", "map", "serve"),
    "Tag and search music": ("tagger",),
    "Time the solvers": ("bench",),
}
COMMAND_NAMES = tuple(name for names in HELP_SECTIONS.values() for name in names)


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    click.echo(f"Warning: {format_for_command_line(message)}", err=True)


class _LazyGroup(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # for characters that the console cannot encode
        return super().main(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_NAMES)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMAND_NAMES))
        for heading, names in HELP_SECTIONS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            rows = [(f"{command.name:{width}}", command.get_short_help_str(90)) for command in commands]
            with formatter.section(heading):
                formatter.write_dl(rows)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module_name = f"{cmd_name}_" if iskeyword(cmd_name) else cmd_name
        return import_module(f"poe_cvx.commands.{module_name}").command if cmd_name in COMMAND_NAMES else None

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            warnings.simplefilter("default", DataWarning)
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # click exits silently when a reader such as `head` closes the pipe
            except InputError as error:
                raise click.ClickException(format_for_command_line(error)) from error
            except OSError as error:
                prefix = f"{error.filename}: " if error.filename else ""
                raise click.ClickException(f"{prefix}{error.strerror or error}") from error
            except MemoryError as error:
                raise click.ClickException("out of memory; use fewer items, kernels or --jobs") from error


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="poe-cvx")
def main() -> None:
    """Learn similarity from human comparisons, with a proof of optimality.

    \b
    A data set is a directory of CSV files. Only triplets.csv is required:
        anchor,closer,farther
        blur,oasis,metallica
    which says that blur is more like oasis (the closer item) than like metallica.
    Without --data, commands use the built-in synthetic demo.
    """
