"""Find every object of a class, where its library keeps no list of them."""

import gc
from typing import Any


def instances_of(*classes: type) -> list[Any]:
    """Return the instances of these classes, which Python code defines, and of their subclasses."""
    family = list(classes)
    for kind in family:
        family += type.__subclasses__(kind)
    # Not `gc.get_objects()`: its list would hold a tuple that another thread is still building,
    # which then fails with a SystemError.
    return [each for each in gc.get_referrers(*family) if issubclass(type(each), classes)]
