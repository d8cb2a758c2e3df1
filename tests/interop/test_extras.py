"""The adapters' libraries are optional."""

import importlib
import subprocess
import sys

import pytest


def test_importing_swarp_imports_none_of_them():
    libraries = {"torchrl", "tensordict", "benchmarl", "gymnasium", "pettingzoo"}
    libraries |= {"stable_baselines3", "PIL", "yaml"}
    code = f"import sys, swarp.interop; print(sorted({libraries} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("extra", ["torchrl", "benchmarl", "gymnasium", "pettingzoo", "sb3"])
def test_a_missing_library_names_its_install_command(extra, monkeypatch):
    library = "stable_baselines3" if extra == "sb3" else extra
    for name in [library, *(name for name in sys.modules if name.startswith(f"{library}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, f"swarp.interop.{extra}", raising=False)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        importlib.import_module(f"swarp.interop.{extra}")
