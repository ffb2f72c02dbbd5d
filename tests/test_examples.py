"""The examples in the manual run, and their own assertions hold."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def examples():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for index, block in enumerate(re.findall(r"```python\n(import .*?)```", page.read_text(), re.DOTALL)):
            yield pytest.param(block, id=f"{page.name}-{index}")


@pytest.mark.parametrize("source", list(examples()))
def test_example(source):
    assert "assert " in source
    exec(compile(source, "<example>", "exec"), {"__name__": "example"})
