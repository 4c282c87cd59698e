"""Build the manual into build/site. `make site` runs this, and any warning fails it.

The pages are first copied to build/pages in the repository's own layout, so that one relative link
works both in the repository and on the site. The README is the home page.
"""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGES = ROOT / "build" / "pages"


def copy_pages() -> None:
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(ROOT / "docs", PAGES / "docs", ignore=shutil.ignore_patterns("*.py", "*.pyc"))
    for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md", "LICENSE"):
        shutil.copy(ROOT / name, PAGES)
    gallery = ROOT / "examples" / "gallery"
    for readme in [gallery / "README.md", *gallery.glob("*/README.md")]:
        page = PAGES / readme.relative_to(ROOT)
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(readme.read_text("utf-8") + source_listing(readme.parent), "utf-8")


def source_listing(package: Path) -> str:
    """Return a gallery package's modules as Markdown, since the site has no folders to browse."""
    return "".join(
        f"\n## `{module.name}`\n\n```python\n{module.read_text('utf-8')}```\n"
        for module in sorted(package.glob("src/*/*.py"))
    )


if __name__ == "__main__":
    copy_pages()
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict"]
    sys.exit(subprocess.run(command, cwd=ROOT).returncode)
