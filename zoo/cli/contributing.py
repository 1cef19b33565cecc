"""Commands for those who write components."""

import os
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from zoo.cli.options import AsJson
from zoo.cli.output import print_json

app = Typer()


@app.command()
def new(
    kind: Annotated[str, Argument(help="A kind of component, such as loss, sampler or system.")],
    name: Annotated[str, Argument(help="What specs will call it, such as my_loss.")],
    out: Annotated[
        Path | None, Option(help="A folder or package; by default this one or, in speczoo, that of the kind.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a small working component, and its test."""
    from zoo.core.catalogue import KINDS
    from zoo.templates import write_component

    paths = write_component(kind, name, out)
    component, test = map(os.path.relpath, paths)
    if as_json:
        print_json({"component": component, "test": test})
        return
    built_in = paths[0].parent.match(KINDS[kind].replace(".", "/"))
    print(f"Wrote {component} and {test}. Try them:")
    print(" ", shlex.join(["pytest", test]))
    print(" ", shlex.join(["zoo", "show", name, *([] if built_in else ["--plugin", component])]))


@app.command()
def reference() -> None:
    """Print the reference of the components installed here, as Markdown."""
    from zoo.core.specs.reference import reference_page

    print(reference_page(), end="")
