"""The command line: parse, call the API, print."""

import io
import logging
import os
import sys
from typing import Any

import click

import ngramdb
from ngramdb.cli import applying, inspecting, options, scoring, searching, serving, writing
from ngramdb.cli.terminal import Warnings, for_shell, printable

_GROUPS = {
    "Build and look after a store": writing,
    "Look inside and export": inspecting,
    "Score and tune": scoring,
    "Put a model to work": applying,
    "Search the text": searching,
    "Share": serving,
}
_INTERRUPTED = 130  # as shells report SIGINT


class _Program(click.Group):
    """Turns every failure that a user can cause into one message."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, module in _GROUPS.items():
            commands = module.commands.commands.items()
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:<12}", each.get_short_help_str(62)) for name, each in commands]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except click.UsageError as error:
            if "extra argument" in error.message:
                hint = "put quotes around a text of several words, or see --help for its option"
                raise click.UsageError(f"{error.message}; {hint}", error.ctx) from error
            raise
        except ngramdb.NgramDBError as error:
            raise click.ClickException(for_shell(error.template)) from error
        except KeyboardInterrupt:
            click.echo("Interrupted. Any write that had not finished was undone.", err=True)
            ctx.exit(_INTERRUPTED)
        except MemoryError:
            raise click.ClickException("out of memory; lower --memory, or drop --preload") from None
        except OSError as error:
            # What is still buffered can't be written either.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if isinstance(error, BrokenPipeError):
                ctx.exit(0)
            raise click.ClickException(printable(str(error))) from error


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(ngramdb.__version__, prog_name="ngramdb")
def program() -> None:
    """An n-gram language model that is a SQLite database.

    \b
    Example:
      ngramdb ingest news.db corpus/
      ngramdb score news.db "the bank raised its rates"
    """


for _module in _GROUPS.values():
    for _command in _module.commands.commands.values():
        program.add_command(_command)
        for _parameter in _command.params:
            if _parameter.type is click.STRING:
                _parameter.type = options.Utf8Text()


def main() -> None:
    """The `ngramdb` command."""
    if sys.stderr is None:
        sys.stderr = io.StringIO()  # `print` would put warnings among the results
    if sys.stdout is None:
        sys.exit("Error: standard output is closed; to drop the results, redirect it instead")
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # so that no locale changes the output
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own hoards what is freed
    logging.getLogger("ngramdb").addHandler(Warnings())
    program(prog_name="ngramdb", windows_expand_args=False)  # see `options.expanded`
