import json
import re
import runpy

import pytest
from PIL import Image

from support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = {
    page.relative_to(ROOT).as_posix(): blocks
    for page in PAGES
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.M))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_run(name):
    namespace = {"__name__": "__main__"}
    for block in EXAMPLES[name]:
        exec(compile(block, f"<{name}>", "exec"), namespace)  # Its lines are not the page's.


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_chart_shows_the_benchmarks_figures():
    leads = runpy.run_path(ROOT / "docs" / "generate_images.py")["training_leads"]()
    with Image.open(ROOT / "docs" / "images" / "training.png") as chart:
        assert json.loads(chart.text["figures"]) == leads, "run make docs"


def test_every_page_is_in_the_sites_menu():
    listed = re.findall(r'"([\w/.-]+\.md)"', (ROOT / "zensical.toml").read_text("utf-8"))
    pages = [
        *PAGES,
        *ROOT.glob("examples/gallery/README.md"),
        *ROOT.glob("examples/gallery/*/*.md"),
    ]
    assert sorted(listed) == sorted(page.relative_to(ROOT).as_posix() for page in pages)


def test_the_parameter_reference_is_current():
    rendered = runpy.run_path(ROOT / "docs" / "generate_parameters.py")["render"]()
    assert (ROOT / "docs" / "parameters.md").read_text("utf-8") == rendered, "run make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_paths_that_a_page_names_exist(page):
    folders = "api|benchmarks|boosters|core|formats|metrics|objectives|plugins|samplers|updaters"
    for path in re.findall(rf"`((?:{folders})/[\w/.]*)`", page.read_text("utf-8")):
        assert (ROOT / path).exists(), path
