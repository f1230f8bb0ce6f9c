"""What every command is built from: the command class, and the means to share options."""

from collections.abc import Callable
from enum import Enum
from functools import wraps
from typing import Any, NamedTuple

import click

Arguments = dict[str, Any]
Callback = Callable[..., None]  # a command's function
Decorator = Callable[[Callback], Callback]


class Heading(Enum):
    """The headings under which `--help` lists options, in the order shown."""

    OWN = "Options"
    MODEL = "Choosing a model"
    ESTIMATOR = "Estimator"
    NEW_STORE = "Settings of a new store"
    MODEL_FILE = "Settings for a model file"
    READING = "Reading files"
    RESOURCES = "Resources"
    OUTPUT = "Output"


class Command(click.Command):
    """A command that reads text as UTF-8, explains stray arguments and groups its `--help`."""

    allow_extra_args = True  # so that `parse_args` can refuse them with a hint
    section = "Other commands"  # its heading in `ngramdb --help`, set by `Program.register`

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        for parameter in self.params:
            if parameter.type is click.STRING:
                parameter.type = _Utf8Text()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        extra = super().parse_args(ctx, args)
        if extra and not ctx.resilient_parsing:
            ctx.fail(
                f"Got unexpected extra argument{'s' if len(extra) > 1 else ''} "
                f"({' '.join(extra)}); put quotes around a text of several words, or see --help "
                "for its option"
            )
        return extra

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        for heading in Heading:
            listed = [each for each in options if getattr(each, "heading", Heading.OWN) is heading]
            if rows := [row for each in listed if (row := each.get_help_record(ctx))]:
                with formatter.section(heading.value):
                    formatter.write_dl(rows)


def command(name: str | None = None) -> Callable[[Callback], Command]:
    """Return a decorator that makes a `Command` of a function, by default under its name."""
    return click.command(name, cls=Command)


class _Utf8Text(click.ParamType):  # type: ignore[type-arg]  # generic only in newer releases
    """A text argument, read as UTF-8 like all other input, even under an ASCII locale."""

    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return str(value).encode(errors="surrogateescape").decode()
        except UnicodeError:
            self.fail("it is not valid UTF-8", param, ctx)


class _OptionUnderHeading(click.Option):
    """An option that knows under which heading `--help` lists it."""

    def __init__(self, *arguments: Any, heading: Heading, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.heading = heading


def shared_option(heading: Heading, *names: str, **settings: Any) -> Decorator:
    """Return a decorator like `click.option`, for an option that `--help` lists under `heading`."""
    return click.option(*names, cls=_OptionUnderHeading, heading=heading, **settings)


class GroupedOption(NamedTuple):
    """One option of an `option_group`, as the arguments that `click.option` takes."""

    names: tuple[str, ...]
    settings: Arguments


def grouped(*names: str, **settings: Any) -> GroupedOption:
    """Describe an option for `option_group`. The long flag comes last among `names`."""
    return GroupedOption(names, settings)


def option_group(parameter: str, heading: Heading, *options: GroupedOption) -> Decorator:
    """Return a decorator that adds several options, and passes them on as one dictionary.

    The command's function gets it as the argument named by `parameter`. It holds only the options
    that the user gave, so that the API's own defaults apply to the others.
    """
    keys = [option.names[-1].removeprefix("--").replace("-", "_") for option in options]

    def decorate(function: Callback) -> Callback:
        @wraps(function)
        def with_dictionary(**arguments: Any) -> None:
            values = {key: arguments.pop(key) for key in keys}
            given = {
                key: value
                for key, value in values.items()
                if not (value is None or value is False or value == ())
            }
            function(**arguments, **{parameter: given})

        decorated: Callback = with_dictionary
        for names, settings in reversed(options):
            decorated = shared_option(heading, *names, **settings)(decorated)
        return decorated

    return decorate
