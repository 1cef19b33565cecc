"""The `zoo` command. Each command imports what it needs, so that `zoo --help` does not wait for torch."""

import sys

import typer

from zoo.cli import contributing, editing, encoding, images, inspecting, motions, runs, studies
from zoo.core.errors import ZooError

app = typer.Typer(
    help="A declarative zoo of generative models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (inspecting, runs, studies, images, encoding, editing, motions, contributing):
    app.add_typer(commands.app)


def main(arguments: list[str] | None = None) -> None:
    """Runs a command. A user's mistake ends with a short message and status 2."""
    try:
        app(arguments, prog_name="zoo")
    except (ZooError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
