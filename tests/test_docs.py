"""The docs agree with the code. With UPDATE_DOCS=1, their tables of settings are rewritten."""

import math
import os
import re
import shlex
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import get_args

import pytest
import yaml

from crl_shield import Reason
from crl_shield.cli.arguments import parser
from crl_shield.navigation.budgets import Budgets, load_budgets
from crl_shield.pdqn.settings import PDQNSettings
from crl_shield.robot.profile import Profile, load_profile
from crl_shield.support import parameters

DOCS = Path(__file__).parents[1] / "docs"
DECLARED = {**vars(parameters), **{cls.__name__: cls for cls in (Budgets, PDQNSettings, Profile)}}


def rows(cls, prefix=""):
    for spec in (spec for spec in fields(cls) if spec.metadata):
        meaning, unit, (low, high), choices = spec.metadata.values()
        section = next(
            (kind for kind in (spec.type, *get_args(spec.type)) if is_dataclass(kind)), None
        )
        default = list(spec.default) if isinstance(spec.default, tuple) else spec.default
        shown = f"{default:.4g}" if isinstance(default, float) else str(default).lower()
        blank = section or default in (None, "", [])
        allowed = ", ".join(map(str, choices)) or (
            f"{low:.5g} to {high:.5g} {unit}" * math.isfinite(low)
        )
        cells = "required" if default is MISSING else "" if blank else f"`{shown}`", allowed.strip()
        yield f"| `{prefix}{spec.name}` | {' | '.join(cells)} | {meaning} |\n"
        if section:
            yield from rows(section, f"{prefix}{spec.name}.")


@pytest.mark.parametrize("page", ["robots.md", "nodes.md", "planner.md", "pdqn.md", "bags.md"])
def test_the_tables_of_settings_are_the_declarations(page):
    def table(match):
        body = "".join(rows(DECLARED[match[1]]))
        head = "| Key | Default | Allowed | Meaning |\n|---|---|---|---|\n"
        return f"<!-- {match[1]} -->\n{head}{body}<!-- end -->"

    text = (DOCS / page).read_text()
    expected, count = re.subn(r"<!-- (\w+) -->.*?<!-- end -->", table, text, flags=re.S)
    if os.environ.get("UPDATE_DOCS"):
        (DOCS / page).write_text(text := expected)
    assert count
    assert text == expected


def examples(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.S)
    assert found
    return found


@pytest.mark.parametrize(
    "page",
    [
        "shield.md",
        "heights.md",
        "bases.md",
        "simulator.md",
        "almost-sure.md",
        "cmdp.md",
        "pdqn.md",
        "neural.md",
    ],
)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page, "python"):
        exec(example, names)


def test_the_profile_examples_load(data, tmp_path):
    whole, *parts = map(yaml.safe_load, examples("robots.md", "yaml"))
    whole["urdf"] = str(data / "urdf" / whole["urdf"])
    for part in parts:
        for lidar in part.get("lidar", [])[:1]:
            lidar["frame"] = "base_scan"
        (tmp_path / "robot.yaml").write_text(yaml.safe_dump({**whole, **part}))
        assert load_profile(tmp_path / "robot.yaml").name == "my_robot"


def test_the_budgets_example_loads(tmp_path):
    (tmp_path / "budgets.yaml").write_text(examples("planner.md", "yaml")[0])
    assert load_budgets(tmp_path / "budgets.yaml").limits[1:].tolist() == [6000, 3]


def test_every_command_in_the_docs_parses_and_every_link_leads_somewhere():
    commands = 0
    for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"]:
        for line in re.findall(r"^crl-shield (.*)", page.read_text(), re.M):
            commands += bool(parser().parse_args(shlex.split(line, comments=True)))
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
    assert commands > 15


def test_every_reason_is_explained():
    text = (DOCS / "shield.md").read_text()
    assert not [reason for reason in Reason if f"`{reason.value}`" not in text]
