"""The schema, a module for each subject. Times are seconds since the epoch."""

import importlib
import pkgutil

from inlay.store.tables.fields import metadata as metadata

for _subject in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_subject.name}")
