"""The keys of `world.yaml` in the terminal and swe domains."""

from nextstate.core.faults import Fault
from nextstate.core.files import Settings
from nextstate.domains.shell.actions import SWE_TOOLS
from nextstate.domains.shell.coding.wordings import Editor
from nextstate.domains.shell.coding.wrapper import OWN_WRAPPER, Wrapper
from nextstate.domains.shell.screen import ScreenFrame
from nextstate.domains.simple import SimpleSpec

DEFAULT_ROOT = "/workspace"
_OUTCOMES_OF_FRAMES = {"read": ["whole"], "write": ["created", "overwritten"], "edit": ["edited"]}


class Frame(Settings):
    """How a tool words a success, in a world without `wrappers` and `editors`. `{path}` stands for the file."""

    before: str = ""
    after: str = ""
    numbering: str | None = None
    """What stands before each line of a file, such as `{:>6}\\t`, if lines are numbered."""


class ShellSpec(SimpleSpec):
    root: str = DEFAULT_ROOT
    """The folder that an episode starts in, unless its first screen or its state says otherwise."""
    repository: str = ""
    """A digest of the files that the world was built with. Its recordings answer for no other files."""
    wrappers: dict[str, Wrapper] = {}
    """How each shell tool replies."""
    editors: dict[str, Editor] = {}
    """How each file tool replies."""
    frames: dict[str, Frame] = {}
    screen: ScreenFrame = ScreenFrame()
    missing_commands: list[str] = []
    read_only: list[str] = []
    """Folders on a read-only file system."""
    harmless: list[str] = []
    """Programs that change no file, by their first words. With ` FILE`, not even those that they name."""
    exact: list[str] = []
    """The actions whose computed replies the recordings do not contradict. In scoring, only these are computed."""

    def advice(self, name: str, calls: int, *, has_state: bool) -> str:
        return "a model, for programs" if has_state else "the files, with --state"

    @property
    def standing_conditions(self) -> list[Fault]:
        missing = [Fault(kind="missing_command", command=self.missing_commands)] if self.missing_commands else []
        return [*missing, *(Fault(kind="read_only", path=folder) for folder in self.read_only)]

    def wrapper_of(self, tool: str) -> Wrapper:
        if tool in self.wrappers:
            return self.wrappers[tool]
        frame = self.frames.get(f"{tool} shell")
        if frame is None:
            return OWN_WRAPPER
        wordings = {"success": f"{frame.before}{{output}}{frame.after}", "empty": frame.before + frame.after}
        return OWN_WRAPPER.model_copy(update=wordings)

    def editor_of(self, tool: str) -> Editor:
        if tool in self.editors:
            return self.editors[tool]
        editor = Editor(longest=30_000)
        for kind, outcomes in _OUTCOMES_OF_FRAMES.items():
            if frame := self.frames.get(f"{tool} {kind}"):
                body = "{lines}" if frame.numbering else "{text}"
                wording = frame.before + (body if kind == "read" else "") + frame.after
                editor.wordings = editor.wordings | {outcome: [wording] for outcome in outcomes}
                editor.numbering = frame.numbering or editor.numbering
        if editor.wordings and tool in (own.name for own in SWE_TOOLS):
            editor.style = "nextstate"
        return editor
