"""How a setting is declared: once, as a dataclass field, for flags, variables and TOML alike."""

from typing import NamedTuple


class Help(NamedTuple):
    """Goes in a field's `Annotated` type."""

    placeholder: str
    text: str
    flag: str | None = None  # where the field's own name will not do
    scoped: bool = False  # a flag only, since other commands mean something else by its name
