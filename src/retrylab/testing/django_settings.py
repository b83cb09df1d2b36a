"""The settings of a spawned worker: those that the caller has now, with its test database.

Django imports this in place of the project's own, so nothing ever sees the developer's database.
"""

import importlib
import pickle

from retrylab.testing.app_transfer import opened
from retrylab.worker.start_request import this_workers_request

_callers = opened(this_workers_request()[1].sources[""])["django"]
_module = pickle.loads(_callers.pop("SETTINGS_MODULE", pickle.dumps(None)))
# These first, since to import the project's settings may be to import code that reads them.
globals().update({name: pickle.loads(value) for name, value in _callers.items()})
for _name, _value in vars(importlib.import_module(_module)).items() if _module else ():
    if _name.isupper():
        globals().setdefault(_name, _value)
