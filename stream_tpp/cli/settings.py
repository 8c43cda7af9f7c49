"""Flags, `STREAM_TPP_*` variables and the TOML file, all made from the option dataclasses."""

import dataclasses
import difflib
import functools
import logging
import os
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import click

from stream_tpp.errors import InputError
from stream_tpp.settings import Help

_PREFIX = "STREAM_TPP_"
_log = logging.getLogger(__name__)


class Setting(click.Option):
    """One field of an option dataclass."""

    def __init__(self, field: dataclasses.Field[Any], hint: Any) -> None:
        kind, about = get_args(hint)
        assert isinstance(about, Help)
        self.key = (about.flag or field.name).replace("_", "-")
        repeats = get_origin(kind) is tuple
        if (get_args(kind) and type(None) in get_args(kind)) or repeats:
            kind = get_args(kind)[0]
        usual = field.default
        shown = f" Default: {usual}." if usual and usual is not True else ""
        super().__init__(
            [f"--{self.key}", field.name],
            type=click.Choice(get_args(kind)) if get_origin(kind) is Literal else kind,
            is_flag=kind is bool or None,
            multiple=repeats,
            metavar=about.placeholder or None,
            help=about.text + shown,
            envvar=None if about.scoped else _PREFIX + self.key.upper().replace("-", "_"),
        )

    def value_from_envvar(self, ctx: click.Context) -> Any:
        """Field names have spaces and tests have commas, so several are separated by semicolons."""
        value = self.resolve_envvar_value(ctx)
        return value.split(";") if value and self.multiple else super().value_from_envvar(ctx)


def command(
    group: click.Group, *arguments: click.Parameter
) -> Callable[[Callable[..., None]], click.Command]:
    """Make a command of a function. Its parameters that are dataclasses become options."""

    def decorate(function: Callable[..., None]) -> click.Command:
        hints = get_type_hints(function).items()
        kinds: dict[str, Any] = {
            name: kind for name, kind in hints if dataclasses.is_dataclass(kind)
        }

        @functools.wraps(function)
        def call(**values: Any) -> None:
            _warn_of_unknown_variables(group)
            options = {name: kind(**dict(_given(kind, values))) for name, kind in kinds.items()}
            function(**{str(each.name): values[str(each.name)] for each in arguments}, **options)

        config = click.Option(
            ["--config"],
            metavar="FILE",
            envvar=f"{_PREFIX}CONFIG",
            is_eager=True,
            expose_value=False,
            callback=lambda context, _, path: (
                _read_config(group, context, Path(path)) if path else None
            ),
            help="A TOML file of these settings. Flags, then STREAM_TPP_* variables, come first.",
        )
        settings = [each for kind in kinds.values() for each in _settings_of(kind)]
        parameters = [*arguments, *settings, config]
        made = click.Command(
            function.__name__, callback=call, params=parameters, help=function.__doc__
        )
        group.add_command(made)
        return made

    return decorate


def given(options: Any, flags_only: bool = False) -> dict[str, Any]:
    """The settings of an option dataclass that the user set, by field name."""
    source = click.get_current_context().get_parameter_source
    values = _given(type(options), vars(options))
    flagged = click.core.ParameterSource.COMMANDLINE
    return {name: value for name, value in values if source(name) == flagged or not flags_only}


def flag(name: str) -> str:
    return next(
        each.opts[0] for each in click.get_current_context().command.params if each.name == name
    )


def _given(kind: Any, values: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    context = click.get_current_context()
    for field in dataclasses.fields(kind):
        if context.get_parameter_source(field.name) not in (
            None,
            click.core.ParameterSource.DEFAULT,
        ):
            yield field.name, values[field.name]


def _settings_of(kind: Any) -> list[Setting]:
    hints = get_type_hints(kind, include_extras=True)
    return [Setting(field, hints[field.name]) for field in dataclasses.fields(kind)]


def _all_settings(group: click.Group) -> list[Setting]:
    parameters = (each for made in group.commands.values() for each in made.params)
    return [each for each in parameters if isinstance(each, Setting) and each.envvar]


def _read_config(group: click.Group, context: click.Context, path: Path) -> None:
    """One file may serve several commands, so each takes the settings that it knows."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', error)}.") from None
    known = {each.key: each for each in _all_settings(group)}
    context.default_map = {}
    for key, value in table.items():
        setting = known.get(key.replace("_", "-"))
        if setting is None:
            close = difflib.get_close_matches(key, known, 1)
            advice = f' Did you mean "{close[0]}"?' if close else ""
            raise InputError(f'{path} has an unknown setting, "{key}".{advice}')
        values = value if isinstance(value, list) else [value]
        if not setting.multiple and len(values) != 1:
            raise InputError(f'{path}: "{key}" takes one value.')
        if any(isinstance(each, dict | list) for each in values):
            raise InputError(f'{path}: "{key}" takes text or a number, not a table or nested list.')
        texts = [str(each) for each in values]
        if any(each.envvar == setting.envvar for each in context.command.params):
            context.default_map[str(setting.name)] = texts if setting.multiple else texts[0]


def _warn_of_unknown_variables(group: click.Group) -> None:
    """No error, since Kubernetes sets such variables for a service named stream-tpp."""
    known = {each.envvar for each in _all_settings(group)} | {f"{_PREFIX}CONFIG"}
    if unknown := sorted(
        name for name in os.environ if name.startswith(_PREFIX) and name not in known
    ):
        _log.warning("Ignoring variables that are not settings: %s.", ", ".join(unknown))
