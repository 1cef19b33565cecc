"""The `zoo` command. Each command imports what it needs, so that `zoo --help` does not wait for torch."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from zoo.cli import contributing, editing, encoding, images, inspecting, motions, runs, studies
from zoo.core.errors import ZooError
from zoo.core.runtime.allocator import keep_freed_memory

app = typer.Typer(
    help="A declarative zoo of generative models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (inspecting, runs, studies, images, encoding, editing, motions, contributing):
    app.add_typer(commands.app)


def _load_plugins(files: list[Path] | None) -> None:
    for file in files or []:
        from zoo.core.catalogue import load_plugin

        load_plugin(file)


@app.callback()
def _common_options(
    plugin: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", callback=_load_plugins, help="A Python file that registers components."),
    ] = None,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Runs a command. A user's mistake ends with a short message and status 2."""
    keep_freed_memory()
    group: Any = typer.main.get_command(app)
    for option in group.params:  # these may also follow any command's name
        option.expose_value = False
        for command in group.commands.values():
            command.params.append(option)
    try:
        group(arguments, prog_name="zoo")
    except (ZooError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
