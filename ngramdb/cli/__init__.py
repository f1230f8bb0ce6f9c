"""The `ngramdb` program: its list of commands, and how it reports a failure.

Each command parses its arguments, calls the public API and prints the result.
"""

import atexit
import errno
import gc
import io
import logging
import os
import sys
import traceback
from pathlib import PurePath
from types import ModuleType
from typing import Any

import click

import ngramdb
from ngramdb.cli import applying, inspecting, maintaining, scoring, searching, serving, writing
from ngramdb.cli.command import Command
from ngramdb.cli.output import WarningPrinter, printable, shell_message

_INTERRUPTED = 130  # the exit status by which shells report SIGINT
_CLOSED_PIPE = (errno.EPIPE, errno.EINVAL) if os.name == "nt" else (errno.EPIPE,)


class Program(click.Group):
    """The group of all commands, which lists them in sections and makes any failure one message."""

    def register(self, section: str, module: ModuleType) -> None:
        """Add every command that a module defines, under the heading `section` in `--help`."""
        for command in vars(module).values():
            if isinstance(command, Command):
                command.section = section
                self.add_command(command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for name, command in self.commands.items():
            rows = sections.setdefault(getattr(command, "section", Command.section), [])
            rows.append((f"{name:<12}", command.get_short_help_str(62)))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise  # click reports these itself
        except ngramdb.NgramDBError as error:
            raise click.ClickException(shell_message(error.template)) from error
        except KeyboardInterrupt:
            click.echo("Interrupted. Any write that had not finished was undone.", err=True)
            ctx.exit(_INTERRUPTED)
        except MemoryError:
            raise click.ClickException("out of memory; lower --memory, or drop --preload") from None
        except OSError as error:
            # Discard the buffered output, or Python would fail again when flushing it at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if error.errno in _CLOSED_PIPE:
                ctx.exit(0)
            raise click.ClickException(printable(str(error))) from error
        except Exception as error:
            if os.environ.get("NGRAMDB_TRACEBACK", "0") not in ("", "0"):
                raise
            raise click.ClickException(_describe_unexpected(error)) from error


def _describe_unexpected(error: Exception) -> str:
    """Return the one-line message for an exception that nothing handled.

    The exception's own text is left to the traceback, since it can be long or hold a user's data.
    """
    origin = traceback.extract_tb(error.__traceback__)[-1]
    file = "/".join(PurePath(origin.filename).parts[-2:])
    return (
        f"unexpected error ({type(error).__name__} at {file}:{origin.lineno}), probably a bug in "
        "ngramdb; run `ngramdb check` on the store, and set NGRAMDB_TRACEBACK=1 to get a "
        "traceback for a bug report"
    )


@click.group(
    cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(ngramdb.__version__, prog_name="ngramdb")
def program() -> None:
    """An n-gram language model that is a SQLite database.

    \b
    Example:
      ngramdb ingest news.db corpus/
      ngramdb score news.db "the bank raised its rates"
    """


program.register("Add and remove text", writing)
program.register("Look after a store", maintaining)
program.register("Look inside and export", inspecting)
program.register("Score and tune", scoring)
program.register("Put a model to work", applying)
program.register("Search the text", searching)
program.register("Share", serving)


def main() -> None:
    """Set up the standard streams and the printing of warnings, then run the program."""
    if sys.stderr is None:
        sys.stderr = io.StringIO()  # or else `print` would put warnings among the results
    if sys.stdout is None:
        sys.exit("Error: standard output is closed; to drop the results, redirect it instead")
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # so that no locale changes the output
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    # Arrow's default allocator holds on to the memory that it frees.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # numpy would start threads for matrix products, which spin while the command is starting.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # batches make many objects and few cycles, so collecting is wasted
    atexit.register(gc.freeze)  # which spares the collector a last pass over everything
    logging.getLogger("ngramdb").addHandler(WarningPrinter())
    program(prog_name="ngramdb", windows_expand_args=False)  # see `options.expand_wildcards`
