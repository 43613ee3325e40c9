"""Two services that are made up and model-written, so that no model has met them in training."""

from functools import partial

from benchmarks.systems.base import System, record_tasks

from . import elevator, elevator_tasks, scaffolding, scaffolding_tasks

SYSTEMS: list[System] = [
    System(
        name="grain-elevator",
        training=partial(record_tasks, elevator.Elevator, elevator_tasks.TRAINING, 60, 0),
        test=partial(record_tasks, elevator.Elevator, elevator_tasks.TEST, 30, 1000),
        export=elevator.starting_state,
    ),
    System(
        name="scaffold-hire",
        training=partial(record_tasks, scaffolding.HireDesk, scaffolding_tasks.TRAINING, 60, 0),
        test=partial(record_tasks, scaffolding.HireDesk, scaffolding_tasks.TEST, 30, 1000),
        export=scaffolding.starting_state,
    ),
]
