import inspect
import sys

import pytest

from autotune.worker import compat


@pytest.fixture
def absent(monkeypatch):
    monkeypatch.setitem(sys.modules, "absent_io", None)  # so that it is removed afterwards
    compat.absent_module("absent_io", "DeepMAC")
    return __import__("absent_io")


@pytest.mark.parametrize(
    "use",
    [
        lambda module: module.decode(1),
        lambda module: module.experimental.color.rgb_to_lab(1),
        lambda module: type("Wrapper", (module.Base,), {"__init__": lambda self: None})(),
    ],
    ids=["a function", "a nested function", "a subclass"],
)
def test_using_an_absent_module_says_what_is_missing(absent, use):
    with pytest.raises(ImportError, match="lacks `absent_io`, which is needed for DeepMAC"):
        use(absent)


def test_an_absent_module_can_be_inspected_and_its_members_subclassed(absent):
    class Wrapper(absent.Base):
        pass

    assert not hasattr(absent, "__file__") and inspect.getmodule(Wrapper).__name__ == __name__
