"""Importing the backend in less time and memory, from a command's start until its installation is open."""

import atexit
import gc
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

YOUNG_OBJECTS = 2000
"""How many may pile up before a collection, as from Python 3.13. With 700, each page of rows starts one."""
_undo = ExitStack()


def begin() -> None:
    # Imports make many objects and next to no garbage. Looking for it, then and at exit, takes a quarter of
    # a short command's time.
    _undo.callback(gc.set_threshold, YOUNG_OBJECTS)
    _undo.callback(gc.freeze)
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # httpx's own command line, and the error pages of Alembic's templates, would bring in Rich and Pygments.
    _hide("httpx._main", "mako.ext.pygmentplugin")


def end() -> None:
    """Agents' and tools' own code comes later, and finds Pydantic as it usually is."""
    _undo.close()


@contextmanager
def without(*modules: str) -> Iterator[None]:
    """For libraries that import what they can do without. Other threads cannot import those meanwhile."""
    hidden = _hide(*modules)
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def _hide(*modules: str) -> list[str]:
    return [name for name in modules if sys.modules.setdefault(name, None) is None]  # pyright: ignore[reportArgumentType]


def defer_models() -> None:
    """A model then builds its validator when it is first used. Of several hundred, a process uses a few."""
    from pydantic import BaseModel
    from pydantic.warnings import UnsupportedFieldAttributeWarning

    _undo.callback(setattr, BaseModel, "model_config", BaseModel.model_config)
    BaseModel.model_config = {"defer_build": True}
    # FastAPI silences this one about its own fields, but only while it declares a route.
    warnings.filterwarnings("ignore", "The 'alias' attribute", UnsupportedFieldAttributeWarning)
