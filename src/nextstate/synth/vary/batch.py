"""Fills a folder with variants. What is on disk is never made again."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from nextstate.core.files import dump_yaml, write_text
from nextstate.core.runs import Run
from nextstate.core.types import Json
from nextstate.synth.vary.seeds import Unfit
from nextstate.synth.vary.variation import Variation, structure

_FRUITLESS_ATTEMPTS = 300


@dataclass
class VariantBatch:
    run: Run
    advance: Callable[[], None]

    def __post_init__(self) -> None:
        self._entries = {entry["attempt"]: entry for entry in self.run.episodes}
        self._identities: set[str] = set()

    async def fill(self, split: str, variation: Variation, wanted: int) -> None:
        """Stops short where the seeds give nothing new any more."""
        made = fruitless = number = 0
        while made < wanted and fruitless < _FRUITLESS_ATTEMPTS:
            label, number = f"{split}-{number}", number + 1
            if label not in self._entries:
                self._entries[label] = {"attempt": label} | await self._try(variation, label, f"{split}/{made:05d}")
                self.run.episodes.append(self._entries[label])
            if identity := self._entries[label].get("identity"):
                self._identities.add(identity)
                made, fruitless = made + 1, 0
                self.advance()
            else:
                fruitless += 1

    async def _try(self, variation: Variation, label: str, name: str) -> dict[str, Json]:
        try:
            scenario, identity = await variation.attempt(label)
        except Unfit as reason:
            return {"dropped": str(reason)}
        if identity in self._identities:
            return {"dropped": "it is a duplicate"}
        write_text(self.run.folder / f"{name}.yaml", dump_yaml(scenario.portable()))
        return {"file": f"{name}.yaml", "identity": identity, "structure": structure(scenario)}

    def summary(self) -> Mapping[str, Json]:
        kept = [entry for entry in self._entries.values() if "file" in entry]
        return {
            "scenarios": len(kept),
            "splits": Counter(entry["file"].partition("/")[0] for entry in kept),
            "structures": len({entry["structure"] for entry in kept}),
            "dropped": Counter(entry["dropped"] for entry in self._entries.values() if "dropped" in entry),
        }
