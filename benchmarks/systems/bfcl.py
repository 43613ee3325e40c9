"""One of BFCL's back ends, called directly, with replies worded as BFCL's own executor words them.

The executor writes a dictionary as JSON, and anything else, such as a list or None, as Python prints it.
"""

import importlib
import importlib.util

from nextstate import Observation
from nextstate.core.errors import InputError
from nextstate.real.bfcl import Backends, MultiTurn


class BfclEnvironment:
    """`backend` is the name of BFCL's class, and `scenario` is the state that it loads."""

    def __init__(self, backend, scenario):
        if importlib.util.find_spec("bfcl_eval") is None:
            raise InputError("bfcl-eval is not installed. Run `make tools`.")
        self._backend = backend
        self._entry = {"id": backend, "involved_classes": [backend], "initial_config": {backend: scenario}}
        self._running = None
        self.tools = MultiTurn(self._entry).tools

    async def reset(self, seed=0):
        # TwitterAPI changes a list that is a default argument. Reloading keeps that out of the next episode.
        settings = importlib.import_module("bfcl_eval.constants.executable_backend_config")
        importlib.reload(importlib.import_module(settings.CLASS_FILE_PATH_MAPPING[self._backend]))
        self._running = Backends(self._entry)
        return Observation("")

    async def step(self, action):
        return self._running.call(action)

    async def close(self):
        self._running = None
