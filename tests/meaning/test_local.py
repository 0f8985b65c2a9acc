"""What the local judge does without its models. tests/models has the rest."""

import subprocess
import sys

import pytest

from agentambit import InvalidInput, Unavailable
from agentambit.meaning import LocalJudge, local


def test_making_one_imports_nothing_heavy():
    program = """
import sys
from agentambit.meaning import local
local.find_spec = bool
local.LocalJudge()
assert not {"numpy", "torch", "transformers"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_missing_extra_is_named(monkeypatch, ambit):
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    with pytest.raises(Unavailable, match=r"agentambit\[meaning\]"):
        LocalJudge()
    assert "agentambit[meaning]" in ambit("meaning", "setup", status=4)


@pytest.mark.parametrize("model", ["", None, 3])
def test_a_model_is_a_name_or_a_folder(model):
    with pytest.raises(InvalidInput, match="name on the hub"):
        LocalJudge(model)
