"""The judge's prompts: nextstate's own, and the official ones from the user's checkout of Qwen-AgentWorld."""

import ast
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nextstate.core.errors import InputError
from nextstate.core.files import YamlFile, read_text
from nextstate.core.types import Json
from nextstate.core.values import digest
from nextstate.models.chat import Message

_TEMPLATE = "JUDGE_USER_PROMPT"
# The text that upstream's script puts around each field, with \0 where the value goes. These are the defaults, for
# a checkout in which that text cannot be found.
_FRAMES = {
    "context": "# Context (Historical Interactions):\n\n\0",
    "world_model_input": "# Current Turn:\n\n\0",
    "predicted_observation": "**World Model Output (Simulated):**\n```\n\0\n```",
    "ground_truth": "**Ground Truth (Real Output):**\n```\n\0\n```",
}


class JudgeCase(NamedTuple):
    domain: str
    history: Sequence[tuple[str, str]]
    action: str
    prediction: str
    """The observation alone, with none of the reasoning that came with it."""
    truth: str

    @property
    def context(self) -> str:
        return "".join(f"{asked}\n{answered}\n\n" for asked, answered in self.history)


@functools.cache
def prompt_texts() -> Json:
    return YamlFile(Path(__file__).with_name("prompts.yaml")).data


def judge_messages(system: str, case: JudgeCase, answers: Mapping[str, str]) -> list[Message]:
    """Returns the messages that show a case to the judge, with each text between delimiters.

    The delimiters contain a digest of the texts, so no text can contain its own closing delimiter.
    """
    parts = {"History": case.context or "(none)", "Action": case.action, **answers}
    mark = digest(parts)[:8]
    user = "\n\n".join(f"===== {title} {mark} =====\n{text}\n===== end {mark} =====" for title, text in parts.items())
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def own_prompt(case: JudgeCase) -> list[Message]:
    texts = prompt_texts()
    system = f"{texts['rubric']}\n{texts['domains'][case.domain]}\n\n{texts['verdict']}"
    return judge_messages(system, case, {"Real answer": case.truth, "Prediction": case.prediction})


class OfficialPrompt:
    """Builds upstream's judge prompt from a checkout. The checkout is read as text, and none of its code is run."""

    def __init__(self, checkout: Path, domains: set[str]) -> None:
        configs = checkout / "eval/lwm_eval_utils/task_configs.py"
        if not configs.is_file():
            raise InputError(
                f"{configs} is missing. --official takes the top folder of a clone of QwenLM/Qwen-AgentWorld."
            )
        self._systems = {name: read_text(checkout / "prompts" / name / "judge_system_prompt.txt") for name in domains}
        self._template = _template_in(configs)
        script = checkout / "eval/eval.py"
        self._frames = _FRAMES | (_frames_in(script) if script.is_file() else {})

    def __call__(self, case: JudgeCase) -> list[Message]:
        texts = (case.context, case.action, case.prediction.strip(), case.truth.strip())
        values = {name: self._frames[name].replace("\0", text) for name, text in zip(_FRAMES, texts, strict=True)}
        if not case.history:
            values["context"] = ""

        def fill(match: re.Match[str]) -> str:
            """Acts like `str.format`, but leaves an unknown field as it is."""
            if match[0] in ("{{", "}}"):
                return match[0][0]
            return values.get(match[1], match[0])

        user = re.sub(r"\{\{|\}\}|\{(\w+)\}", fill, self._template)
        return [{"role": "system", "content": self._systems[case.domain]}, {"role": "user", "content": user.strip()}]


def _nodes(path: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(read_text(path))))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{path} is not valid Python ({error}). Restore it with git.") from None


def _template_in(path: Path) -> str:
    for node in _nodes(path):
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if name == _TEMPLATE:
                match value:
                    case ast.Constant(str(text)) | ast.Call(ast.Attribute(ast.Constant(str(text)), "strip")):
                        return text
    raise InputError(f"{path} has no plain string named {_TEMPLATE}. Check out commit cd0aa83.")


def _frames_in(path: Path) -> dict[str, str]:
    """Finds the text around each field: an f-string with one placeholder that is assigned to the field's name."""
    frames = {}
    for node in _nodes(path):
        match node:
            case ast.keyword(name, ast.JoinedStr(parts)) | ast.Assign([ast.Name(name)], ast.JoinedStr(parts)):
                frame = "".join(str(part.value) if isinstance(part, ast.Constant) else "\0" for part in parts)
                if name in _FRAMES and frame.count("\0") == 1:
                    frames[name] = frame
    return frames
