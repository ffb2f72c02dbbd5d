"""The examples in the manual and the notebooks run, and their own assertions hold."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def examples():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for index, block in enumerate(re.findall(r"```python\n(import .*?)```", page.read_text(), re.DOTALL)):
            yield pytest.param(block, id=f"{page.name}-{index}")
    for notebook in sorted(ROOT.glob("notebooks/*.ipynb")):
        cells = json.loads(notebook.read_text())["cells"]
        yield pytest.param("\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code"), id=notebook.name)


@pytest.mark.parametrize("source", list(examples()))
def test_example(source):
    assert "assert " in source
    exec(compile(source, "<example>", "exec"), {"__name__": "example"})
