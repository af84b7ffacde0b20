import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_architecture_page_names_only_paths_that_exist():
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / "docs/architecture.md").read_text())
    places = ROOT, ROOT / "queuesim"
    assert len(paths) > 50
    assert [path for path in paths if not any((at / path).exists() for at in places)] == []
