"""Makes a benchmark in AgentWorldBench's format from the user's trajectories."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise

from nextstate.core.types import Tool, Trajectory
from nextstate.core.values import digest, seeded
from nextstate.domains import get_domain
from nextstate.evaluate.bench.rows import BenchRow
from nextstate.faults.base import SCREEN_DOMAINS
from nextstate.sim.layouts import AgentWorld
from nextstate.sim.prompt import Briefing, Renderer
from nextstate.traces.cleaning import fingerprint

_TURNS_PER_RUN = 5
_LAYOUT = AgentWorld()


class TrainingData:
    """Tells whether a model may have seen a trajectory, or another run of its task."""

    def __init__(self, trajectories: Iterable[Trajectory]) -> None:
        self._identities = {
            identity for trajectory in trajectories for identity in self._identities_of(trajectory).values()
        }

    def overlap(self, trajectory: Trajectory) -> str | None:
        """Returns how the trajectory overlaps with the training data, such as "same task", or None."""
        for overlap, identity in self._identities_of(trajectory).items():
            if identity in self._identities:
                return overlap
        return None

    @staticmethod
    def _identities_of(run: Trajectory) -> dict[str, str]:
        identities = {"same run": fingerprint(run).hex()}
        if task := " ".join(run.task.split()).casefold():
            identities["same task"] = digest("task", task)
        if run.task_id:
            identities["same task id"] = digest("id", run.domain, run.task_id)
        return identities


def sampled_turns(run: Trajectory, seed: int) -> list[int]:
    """Returns the positions of the turns to test, sampled as in the paper's section 4."""
    random = seeded(seed, "bench", run.id)
    if run.domain in SCREEN_DOMAINS:
        candidates = _hardest_screen_turns(run)
    else:
        last = len(run.turns) - 1
        middle = range(1, last)
        candidates = [0, last, *random.sample(middle, min(_TURNS_PER_RUN - 2, len(middle)))]
    return [position for position in sorted(set(candidates)) if random.random() < 0.5]


def _hardest_screen_turns(run: Trajectory) -> list[int]:
    """The paper does not say what a hard GUI turn is. We take the turns that change the most lines."""
    texts = [run.initial_state, *(turn.observation.text for turn in run.turns)]
    screens = [Counter(text.split("\n")) for text in texts]
    changed_lines = [(before - after).total() + (after - before).total() for before, after in pairwise(screens)]
    changing = [position for position, count in enumerate(changed_lines) if count]
    return sorted(changing, key=lambda position: -changed_lines[position])[:_TURNS_PER_RUN]


def prompts_and_responses(run: Trajectory) -> tuple[list[str], list[str]]:
    """Returns the prompts and the responses of the turns, as the benchmark writes them.

    Every web prompt shows the current screen. In other domains, only the first prompt shows the state.
    """
    states = [run.initial_state, *(turn.observation.text if run.domain == "web" else "" for turn in run.turns)]
    prompts = [_LAYOUT.action(position + 1, turn.action, states[position]) for position, turn in enumerate(run.turns)]
    if run.task and prompts:
        prompts[0] = prompts[0].replace("\n", f"\n**Task Instruction:**\n{run.task}\n\n", 1)
    return prompts, [_LAYOUT.observation(turn.observation) for turn in run.turns]


def system_prompt(run: Trajectory) -> str:
    tools = run.tools or [Tool(name) for name in sorted({turn.action.name for turn in run.turns})]
    briefing = Briefing(get_domain(run.domain).task_prompt.read_text(encoding="utf-8"), tools, "", (), "")
    return Renderer(_LAYOUT, len, budget=10**9).system(briefing, demonstrations_share=0)


def rows_of(run: Trajectory, seed: int) -> Iterator[BenchRow]:
    system = system_prompt(run)
    prompts, responses = prompts_and_responses(run)
    for position in sampled_turns(run, seed):
        data = {
            "task": run.domain,
            "id": run.id,
            "system_str": system,
            "prompt": [*prompts[:position], prompts[position] + _LAYOUT.request()],
            "response": responses[: position + 1],
            "current_prompt": prompts[position],
            "turn_idx": position + 1,
            "total_turns": len(run.turns),
        }
        yield BenchRow(data).with_result("make", {"seed": seed})
