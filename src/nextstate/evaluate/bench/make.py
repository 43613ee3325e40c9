"""A benchmark in AgentWorldBench's format, from the user's own trajectories."""

from collections import Counter
from collections.abc import Iterable, Iterator

from nextstate.core.types import Tool, Trajectory
from nextstate.core.values import digest, seeded
from nextstate.domains import get_domain
from nextstate.evaluate.bench.rows import BenchRow
from nextstate.faults.base import SCREEN_DOMAINS
from nextstate.sim.layouts import AgentWorld
from nextstate.sim.prompt import Briefing, Renderer
from nextstate.traces.cleaning import fingerprint

_TURNS_EACH = 5
_LAYOUT = AgentWorld()


class TrainingData:
    """Tells whether a model may have seen a trajectory, or another run of its task."""

    def __init__(self, trajectories: Iterable[Trajectory]) -> None:
        self._marks = {mark for trajectory in trajectories for mark in self._marks_of(trajectory).values()}

    def overlap(self, trajectory: Trajectory) -> str | None:
        return next((kind for kind, mark in self._marks_of(trajectory).items() if mark in self._marks), None)

    @staticmethod
    def _marks_of(run: Trajectory) -> dict[str, str]:
        task = " ".join(run.task.split()).casefold()
        marks = {
            "same run": fingerprint(run).hex(),
            "same task": task and digest("task", task),
            "same task id": run.task_id and digest("id", run.domain, run.task_id),
        }
        return {kind: mark for kind, mark in marks.items() if mark}


def sampled_turns(run: Trajectory, seed: int) -> list[int]:
    """The paper's sampling (section 4). It does not say what a hard GUI turn is: ours change the most lines."""
    draw, last = seeded(seed, "bench", run.id), len(run.turns) - 1
    if run.domain in SCREEN_DOMAINS:
        screens = [Counter(text.split("\n")) for text in (run.initial_state, *(t.observation.text for t in run.turns))]
        changes = {
            at: (screens[at] - screens[at + 1]).total() + (screens[at + 1] - screens[at]).total()
            for at in range(last + 1)
        }
        chosen = sorted(filter(changes.get, changes), key=lambda at: -changes[at])[:_TURNS_EACH]
    else:
        chosen = [0, last, *draw.sample(range(1, last), max(min(_TURNS_EACH - 2, last - 1), 0))]
    return [at for at in sorted(set(chosen)) if draw.random() < 0.5]


def wire_turns(run: Trajectory) -> tuple[list[str], list[str]]:
    """Each turn's prompt and response. A web turn shows its screen, and any other only the first."""
    states = [run.initial_state, *(turn.observation.text * (run.domain == "web") for turn in run.turns)]
    prompts = [_LAYOUT.action(at + 1, turn.action, states[at]) for at, turn in enumerate(run.turns)]
    if run.task and prompts:
        prompts[0] = prompts[0].replace("\n", f"\n**Task Instruction:**\n{run.task}\n\n", 1)
    return prompts, [_LAYOUT.observation(turn.observation) for turn in run.turns]


def system_prompt(run: Trajectory) -> str:
    tools = run.tools or [Tool(name) for name in sorted({turn.action.name for turn in run.turns})]
    briefing = Briefing(get_domain(run.domain).task_prompt.read_text(encoding="utf-8"), tools, "", (), "")
    return Renderer(_LAYOUT, len, budget=10**9).system(briefing, demonstrations_share=0)


def rows_of(run: Trajectory, seed: int) -> Iterator[BenchRow]:
    system, (prompts, responses) = system_prompt(run), wire_turns(run)
    for at in sampled_turns(run, seed):
        asked = [*prompts[:at], prompts[at] + _LAYOUT.request()]
        data = {
            "task": run.domain,
            "id": run.id,
            "system_str": system,
            "prompt": asked,
            "response": responses[: at + 1],
        }
        place = {"current_prompt": prompts[at], "turn_idx": at + 1, "total_turns": len(run.turns)}
        yield BenchRow(data | place).plus("make", {"seed": seed})
