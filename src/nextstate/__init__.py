"""Turn an agent's logs into a stateful, controllable simulator of its environment.

The names in `__all__` are the public Python interface. Everything else may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from nextstate.core.environment import Environment
from nextstate.core.errors import InputError, NextstateError, SimulatorError, Unknown
from nextstate.core.types import Action, Observation, Tool, Trajectory, Turn
from nextstate.programs.interface import Table, reveals, touches

if TYPE_CHECKING:
    from nextstate.agents.session import Session
    from nextstate.core.scenario import Scenario
    from nextstate.faults.wrapper import WithFaults
    from nextstate.models.loading import load_model
    from nextstate.sim.simulator import Simulator
    from nextstate.sim.world import World
    from nextstate.traces.logs import read_logs

__all__ = [
    "Action",
    "Environment",
    "InputError",
    "NextstateError",
    "Observation",
    "Scenario",
    "Session",
    "Simulator",
    "SimulatorError",
    "Table",
    "Tool",
    "Trajectory",
    "Turn",
    "Unknown",
    "WithFaults",
    "World",
    "load_model",
    "read_logs",
    "reveals",
    "touches",
]

# Loaded on first use, so that importing the package, and so `--help`, stays quick.
_MODULES = {
    "Scenario": "core.scenario",
    "Session": "agents.session",
    "Simulator": "sim.simulator",
    "WithFaults": "faults.wrapper",
    "World": "sim.world",
    "load_model": "models.loading",
    "read_logs": "traces.logs",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'nextstate' has no attribute '{name}'")
        return getattr(importlib.import_module(f"nextstate.{_MODULES[name]}"), name)
