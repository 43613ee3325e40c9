"""Writes hire.json and hire.eval by running Inspect against a scripted model. They are from inspect-ai 0.3.299.

Run it in an environment of its own, after `pip install inspect-ai`.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageAssistant, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import ToolCall, ToolError, tool

TERMS = "Bring the bike back to a dock, lock it, and keep the receipt. " * 3


@tool
def get_bike():
    async def execute(bike_id: str):
        """Looks a bike up.

        Args:
            bike_id: The bike's id.
        """
        if bike_id == "B9":
            raise ToolError("no bike B9")
        return json.dumps({"bike_id": bike_id, "status": "free"})

    return execute


@tool
def rent_bike():
    async def execute(bike_id: str, hours: int):
        """Rents a bike for some hours. The reply has the terms of the rental, which the rider has to be told in full.

        Args:
            bike_id: The bike's id.
            hours: For how long.
        """
        return TERMS

    return execute


def reply(*calls, text=""):
    tool_calls = [ToolCall(id, name, arguments) for id, name, arguments in calls]
    output = ModelOutput.from_message(ChatMessageAssistant(content=text, tool_calls=tool_calls or None))
    output.usage = ModelUsage()
    return output


def script():
    return [
        reply(("c1", "get_bike", {"bike_id": "B1"}), ("c2", "get_bike", {"bike_id": "B9"})),
        reply(("c3", "rent_bike", {"bike_id": "B1", "hours": 2})),
        reply(text="B1 is rented."),
        reply(("c1", "get_bike", {"bike_id": "B2"})),
        reply(text="I do not know."),
    ]


here = Path(__file__).resolve().parent
os.chdir(tempfile.mkdtemp())
for log_format in ("json", "eval"):
    task = Task(
        name="hire",
        dataset=[Sample("Rent B1 or B9.", id="rent", target="rented"), Sample("Is B2 free?", id="ask", target="free")],
        solver=[system_message("Be brief."), use_tools(get_bike(), rent_bike()), generate()],
        scorer=includes(),
    )
    model = get_model("mockllm/model", custom_outputs=script())
    (log,) = eval(task, model=model, log_format=log_format, max_samples=1, display="none")
    shutil.copy(log.location, here / f"hire.{log_format}")
(here / "hire.json").write_text(json.dumps(json.loads((here / "hire.json").read_text())) + "\n")
