"""What every command is built from: the command class, and the means to share options."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial, wraps
from typing import Any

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
                parameter.type = Utf8Text()
            if isinstance(parameter, click.Option):
                parameter.hidden = parameter.name in getattr(self.callback, "hidden_options", ())

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        self._refuse_rival_values(ctx, args)
        extra = super().parse_args(ctx, args)
        if extra and not ctx.resilient_parsing:
            ctx.fail(
                f"Got unexpected extra argument{'s' if len(extra) > 1 else ''} "
                f"({' '.join(extra)}); put quotes around a text of several words, or see --help "
                "for its option"
            )
        if ctx.params.get("as_csv") and ctx.params["as_json"] and not ctx.resilient_parsing:
            ctx.fail("give either --csv or --json, not both")
        return extra

    def _refuse_rival_values(self, ctx: click.Context, args: list[str]) -> None:
        """Refuse two values for an option that takes one, of which click would drop the first."""
        parameters, single = list(map(copy, self.params)), []
        for each in parameters:
            if isinstance(each, click.Option) and not (each.multiple or each.is_flag):
                each.multiple = True
                single.append(each)
        parser = click.Command(self.name, params=parameters).make_parser(ctx)
        given, _, _ = parser.parse_args([*args])
        for each in single:
            if len(set(given.get(str(each.name), ()))) > 1 and not ctx.resilient_parsing:
                ctx.fail(f"{each.opts[-1]} takes one value, and was given several; give it once")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        for heading in Heading:
            listed = [each for each in options if getattr(each, "heading", Heading.OWN) is heading]
            if rows := [row for each in listed if (row := each.get_help_record(ctx))]:
                with formatter.section(heading.value):
                    formatter.write_dl(rows)


def command(function: Callback) -> Command:
    """Return a function as a `Command`. A trailing `_` in its name is dropped, as in `import_`."""
    return click.command(function.__name__.removesuffix("_"), cls=Command)(function)


def hide(*names: str) -> Decorator:
    """Return a decorator that leaves out of `--help` the shared options that don't apply here."""

    def decorate(function: Callback) -> Callback:
        vars(function)["hidden_options"] = {*names, *vars(function).get("hidden_options", ())}
        return function

    return decorate


class Utf8Text(click.ParamType):  # type: ignore[type-arg]  # generic only in newer releases
    """A text argument, read as UTF-8 even under an ASCII locale, and then given to `parse`."""

    name = "text"

    def __init__(self, parse: Callable[[str], Any] = str) -> None:
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(str(value).encode(errors="surrogateescape").decode())
        except UnicodeError:
            self.fail("it is not valid UTF-8", param, ctx)


class _OptionUnderHeading(click.Option):
    """An option that knows under which heading `--help` lists it."""

    def __init__(self, *arguments: Any, heading: Heading, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.heading = heading


@dataclass(frozen=True)
class Option:
    """One option. It decorates any command that takes it, or goes into an `option_group`."""

    name: str  # of the argument that gets its value
    flags: list[str]
    heading: Heading
    settings: Arguments  # for `click.option`

    def __call__(self, function: Callback) -> Callback:
        settings: Arguments = self.settings | {"cls": _OptionUnderHeading, "heading": self.heading}
        return click.option(*self.flags, self.name, **settings)(function)


def option(
    usage: str, help: str, heading: Heading = Heading.OWN, name: str = "", **settings: Any
) -> Option:
    """Declare an option as `--help` shows it, such as `-m --model NAME`. Any default is shown.

    Its value is passed as the argument `name`, or by default under its last flag's name.
    """
    flags = [word for word in usage.split() if word.startswith("-")]
    metavar = next((word for word in usage.split() if word not in flags), None)
    has_default = settings.get("default", "") != ""
    settings |= {"help": help, "metavar": metavar, "show_default": has_default}
    return Option(name or flags[-1].lstrip("-").replace("-", "_"), flags, heading, settings)


flag = partial(option, is_flag=True)  # declares an option that takes no value


def option_group(parameter: str | None, heading: Heading, *options: Option) -> Decorator:
    """Return a decorator that adds several options, and passes them on as one dictionary.

    The command's function gets it as the argument named by `parameter` or, without one, among its
    keyword arguments. It holds only the options that the user gave, so that the API's own defaults
    apply to the others.
    """

    def decorate(function: Callback) -> Callback:
        @wraps(function)
        def with_dictionary(**arguments: Any) -> None:
            values = {each.name: arguments.pop(each.name) for each in options}
            given = {
                key: value
                for key, value in values.items()
                if not (value is None or value is False or value == ())
            }
            function(**arguments, **({parameter: given} if parameter else given))

        decorated: Callback = with_dictionary
        for each in reversed(options):
            decorated = replace(each, heading=heading)(decorated)
        return decorated

    return decorate
