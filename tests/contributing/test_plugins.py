import json
import sys
from importlib.metadata import EntryPoint

import pytest
import typer

import registry
from tests.released.hosts import FOLDER
from tests.support import TINY_DDPM
from zoo.cli import app
from zoo.core import catalogue, plugins

HALF = '''
import zoo

@zoo.register("rate", "half")
def half(step: int, *, level: float = 0.5) -> float:
    """A constant."""
    return level
'''


pytestmark = pytest.mark.usefixtures("own_modules")


@pytest.mark.parametrize("place", range(4))
def test_a_plugin_file_is_taken_anywhere_on_the_command_line(place, write, zoo):
    path, arguments = write("mine/half.py", HALF), ["show", "half", "--json"]
    shown = json.loads(zoo(*arguments[:place], "--plugin", "mine/half.py", *arguments[place:]))
    assert shown["parameters"]["level"]["default"] == 0.5
    assert catalogue.plugin_files() == [path]


def test_every_command_offers_it(zoo):

    for name in typer.main.get_command(app).commands:
        assert "--plugin FILE" in zoo(name, "--help")


def test_a_plugin_is_validated_and_joins_the_schema(write, zoo):
    write("half.py", HALF)
    wrong = 'train.rate={"type": "half", "levl": 1}'
    assert 'Did you mean "level"' in zoo("show", "specs/ddpm.json", "--set", wrong, "--plugin", "half.py", status=2)
    assert "rate.half" in json.loads(zoo("schema", "--plugin", "half.py"))["$defs"]


@pytest.mark.parametrize("name", ["json.py", "registry.py", "my rates.v2.py"])
def test_any_file_name_will_do_and_hides_no_module(name, write):
    catalogue.load_plugin(write(name, HALF))
    assert "half" in registry.names("rate")
    assert (sys.modules["json"], sys.modules["registry"]) == (json, registry)


def test_a_plugin_imports_its_neighbour_and_each_runs_once(write, capsys):
    inner, outer = write("a/inner_rates.py", HALF + "print('ran')"), write("a/outer_rates.py", "import inner_rates")
    for file in (outer, inner, outer):
        catalogue.load_plugin(file)
    assert capsys.readouterr().out == "ran\n"
    assert catalogue.plugin_files() == [outer]


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("import no_such_module", "at line 8 with ModuleNotFoundError"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(1)", "SystemExit"),
        ("zoo.register('rate', 'half')(lambda step: 1.0)", 'name "half" is taken'),
        ("zoo.register('rate', 'warmup')(half); 1 / 0", "ZeroDivisionError"),
        ("def odd(*, a: __import__('typing').Callable): ...\nzoo.register('rate', 'odd')(odd)", "JsonSchema"),
        ("zoo.register('rate', 'bare')(lambda step, *, level=1: level)", 'needs a type annotation on "level"'),
    ],
)
def test_a_broken_plugin_is_named_and_left_out_whole(ending, cause, write, capsys):
    catalogue.load_plugin(write("broken.py", HALF + ending))
    warning = capsys.readouterr().err
    assert 'broken.py" is left out' in warning
    assert cause in warning
    assert "half" not in registry.names("rate")
    assert registry.create("rate", {"type": "warmup", "steps": 2})(1) == 0.5


def test_a_missing_plugin_file_is_a_mistake(zoo):
    assert "absent.py is not a Python file" in zoo("list", "--plugin", "absent.py", status=2)


def test_plugins_load_through_entry_points_and_a_broken_one_is_named(write, monkeypatch, capsys):
    write("installed_rates.py", HALF)
    points = [EntryPoint(name, module, "") for name, module in [("bad", "no_such"), ("good", "installed_rates")]]
    monkeypatch.setattr(plugins, "entry_points", lambda group: points)
    monkeypatch.setattr(catalogue, "_searched", catalogue._searched - {plugins.ENTRY_POINTS})
    assert registry.create("rate", {"type": "half"})(3) == 0.5
    assert 'plugin "bad"' in capsys.readouterr().err
    assert catalogue.plugin_files() == []


def test_a_plugin_keeps_a_name_that_a_built_in_has_too(write, capsys):
    from zoo.schedules import Cosine

    source = (FOLDER / "plugins/my_schedule.py").read_text().replace('"my_schedule"', '"cosine"')
    catalogue.load_plugin(write("first.py", source))
    assert 'schedule "cosine" is now yours' in capsys.readouterr().err
    catalogue.load_plugin(write("second.py", source))
    assert 'name "cosine" is taken by first.MySchedule' in capsys.readouterr().err
    assert type(registry.create("schedule", {"type": "cosine"})).__module__ == "first"
    assert catalogue.exports("zoo.schedules")("Cosine") is Cosine


def test_a_built_in_still_serves_where_its_namesake_does_not_fit(write):
    expected = type(registry.build(TINY_DDPM).denoiser)
    catalogue.load_plugin(write("mine.py", HALF.replace('"rate", "half"', '"architecture", "unet"')))
    assert registry.create("architecture", {"type": "unet"})(1) == 0.5
    assert type(registry.build(TINY_DDPM).denoiser) is expected
