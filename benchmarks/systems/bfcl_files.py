"""BFCL's GorillaFileSystem, with all of its tools. Most of them work only on names in the current folder."""

from benchmarks.systems.bfcl import BfclEnvironment
from benchmarks.systems.scripted import scripted_system, sometimes

FILES = {
    "todo.txt": "water the plants\nbook the dentist\nanswer Ben",
    ".profile": "editor=nano",
    "documents/draft.txt": "Annual report\nSales rose by 4 percent\nCosts were flat",
    "documents/final.txt": "Annual report\nSales rose by 6 percent\nCosts were flat",
    "documents/letter.txt": "Dear Chen\nThank you for the visit\nAna",
    "data/cities.csv": "Turin,840\nGhent,270\nOslo,710\nLisbon,550",
    "data/fruit.csv": "pear,3\napple,5\nplum,2",
    "logs/api.log": "INFO started\nWARN slow query\nERROR disk full\nINFO stopped",
    "logs/worker.log": "INFO started\nERROR mail refused\nERROR mail refused again\nINFO stopped",
    "scratch/a.tmp": "left over",
    "scratch/b.tmp": "",
}
FOLDERS = ["documents", "data", "logs", "scratch"]


def export():
    rows = [{"path": "/workspace", "type": "directory", "content": None}]
    for name, content in FILES.items():
        folder = name.rpartition("/")[0]
        row = {"path": f"/workspace/{folder}", "type": "directory", "content": None}
        if folder and row not in rows:
            rows.append(row)
        rows.append({"path": f"/workspace/{name}", "type": "file", "content": content})
    return {"files": rows, "session": {"current_directory": "/workspace"}}


def make_environment():
    root = {}
    for row in export()["files"]:
        *folders, name = row["path"].split("/")[1:]
        contents = root
        for folder in folders:
            contents = contents[folder]["contents"]
        if row["type"] == "directory":
            contents[name] = {"type": "directory", "contents": {}}
        else:
            contents[name] = {"type": "file", "content": row["content"]}
    return BfclEnvironment("GorillaFileSystem", {"root": root})


def names_in(folder):
    return [name.split("/")[1] for name in FILES if name.startswith(f"{folder}/")]


def cd(folder):
    return "cd", {"folder": folder}


def on(tool, name, **arguments):
    return tool, {"file_name": name} | arguments


def transfer(tool, source, destination):
    return tool, {"source": source, "destination": destination}


def look_around(draw):
    """Find out what is in a folder."""
    folder = draw.choice(FOLDERS)
    name = draw.choice(names_in(folder))
    yield "pwd", {}
    yield "ls", {"a": sometimes(draw)}
    if sometimes(draw):
        yield on("cat", draw.choice([name, f"{folder}/{name}", folder]))
    if sometimes(draw):
        yield cd(draw.choice(["docs", "home", "tmp"]))
    yield cd(folder)
    yield "ls", {}
    yield on("cat", name)
    yield "du", {"human_readable": sometimes(draw)}
    yield cd("..")
    yield "pwd", {}


def write_a_note(draw):
    """Write a note in a new file."""
    name = draw.choice(["ideas.txt", "shopping.txt", "plan.md"])
    content = "\n".join(draw.sample(["buy milk", "call Dana", "fix the bike", "pay the rent"], draw.randint(1, 3)))
    yield cd("documents")
    if sometimes(draw, 0.7):
        yield on("echo", name, content=content)
    yield on("touch", name)
    if sometimes(draw, 0.3):
        yield on("touch", name)
    yield on("echo", name, content=content)
    yield on("cat", name)
    yield on("wc", name, mode=draw.choice("lwc"))
    yield "ls", {}


def search_the_logs(draw):
    """Look for trouble in a log."""
    name = draw.choice(names_in("logs"))
    pattern = draw.choice(["ERROR", "WARN", "INFO", "error"])
    yield "find", {"path": ".", "name": draw.choice([".log", name])}
    if sometimes(draw, 0.7):
        yield on("grep", name, pattern=pattern)
    yield cd("logs")
    yield on("grep", name, pattern=pattern)
    yield on("tail", name, lines=draw.randint(1, 3))
    yield on("wc", name, mode="l")
    yield on("sort", name)


def back_up_a_file(draw):
    """Put a copy of a file in a backup folder."""
    folder = draw.choice(FOLDERS[:3])
    name = draw.choice(names_in(folder))
    yield cd(folder)
    yield "mkdir", {"dir_name": "backup"}
    if sometimes(draw):
        yield transfer("cp", name, f"backup/{name}")
    yield transfer("cp", name, "backup")
    if sometimes(draw):
        yield "mkdir", {"dir_name": "backup"}
    yield cd("backup")
    yield "ls", {}
    yield on("cat", name)
    yield "pwd", {}


def compare_and_rename(draw):
    """Compare two files and rename one."""
    folder = draw.choice(FOLDERS[:3])
    first, second = draw.sample(names_in(folder), 2)
    renamed = f"{draw.choice(['old', 'checked'])}_{first}"
    yield cd(folder)
    yield "diff", {"file_name1": first, "file_name2": second}
    yield on("sort", second)
    if sometimes(draw, 0.3):
        yield transfer("mv", first, second)
    yield transfer("mv", first, renamed)
    if sometimes(draw):
        yield on("cat", first)
    yield on("cat", renamed)
    yield "ls", {}


def remove_scratch_files(draw):
    """Remove the scratch folder."""
    yield "du", {}
    if sometimes(draw, 0.7):
        yield "rmdir", {"dir_name": "scratch"}
    yield cd("scratch")
    listing = yield "ls", {}
    for name in listing["current_directory_content"]:
        yield on("rm", name)
    if sometimes(draw):
        yield on("rm", draw.choice(["c.tmp", "a.tmp"]))
    yield cd("..")
    yield "rmdir", {"dir_name": "scratch"}
    yield "find", {"path": "."}


def file_things_away(draw):
    """Move two files into a new subfolder."""
    folder = draw.choice(FOLDERS[:3])
    archive = draw.choice(["2024", "archive", "done"])
    names = draw.sample(names_in(folder), 2)
    if sometimes(draw):
        yield "mkdir", {"dir_name": f"{folder}/{archive}"}
    yield cd(folder)
    yield "mkdir", {"dir_name": archive}
    for name in names:
        yield transfer("mv", name, archive)
    if sometimes(draw):
        yield transfer("mv", names[0], archive)
    yield "ls", {}
    yield cd("..")
    yield "find", {"path": folder}
    yield "du", {}


def revise_with_a_copy(draw):
    """Revise a copy of the to-do list, and put it in the original's place."""
    copy = draw.choice(["todo.new", "todo2.txt"])
    line = draw.choice(["clean the oven", "renew the passport", "order ink"])
    original = yield on("cat", "todo.txt")
    yield transfer("cp", "todo.txt", copy)
    yield on("echo", copy, content=original["file_content"].replace("book the dentist", line))
    yield "diff", {"file_name1": "todo.txt", "file_name2": copy}
    if sometimes(draw, 0.8):
        yield transfer("mv", copy, "todo.txt")
    yield on("rm", "todo.txt")
    if sometimes(draw, 0.3):
        yield on("tail", "todo.txt")
    yield transfer("mv", copy, "todo.txt")
    yield on("grep", "todo.txt", pattern="the")
    yield "ls", {"a": True}


def lay_out_a_project(draw):
    """Make nested folders for a new project."""
    name = draw.choice(["garden", "thesis", "website"])
    if sometimes(draw):
        yield cd(name)
    yield "mkdir", {"dir_name": name}
    yield cd(name)
    yield "mkdir", {"dir_name": "src"}
    yield on("touch", "README.md")
    yield on("echo", "README.md", content=f"# {name}\nStarted today")
    yield cd("src")
    yield on("touch", "main.py")
    yield "pwd", {}
    if sometimes(draw, 0.8):
        yield cd("../..")
    yield cd("..")
    yield cd("..")
    yield "find", {"path": name}


def save_a_digest(draw):
    """Save the sorted lines of a file in another folder."""
    folder = draw.choice(["data", "logs"])
    name = draw.choice(names_in(folder))
    yield cd(folder)
    reply = yield on("sort", name)
    if sometimes(draw):
        yield cd("documents")
    yield cd("..")
    yield cd("documents")
    yield on("touch", "digest.txt")
    yield on("echo", "digest.txt", content=reply["sorted_content"])
    if sometimes(draw):
        yield on("wc", name, mode="w")
    yield on("wc", "digest.txt", mode="w")
    yield on("tail", "digest.txt", lines=2)
    yield "du", {"human_readable": True}


def snapshot_a_folder(draw):
    """Copy a whole folder, thin out the copy, and drop the original."""
    folder = draw.choice(FOLDERS[:3])
    copy = f"{folder}_{draw.choice(['v2', 'kept'])}"
    yield transfer("cp", folder, copy)
    yield cd(copy)
    yield on("rm", draw.choice(names_in(folder)))
    yield "ls", {}
    yield cd("..")
    if sometimes(draw, 0.7):
        yield "rmdir", {"dir_name": folder}
    yield on("rm", folder)
    if sometimes(draw):
        yield "find", {"path": folder}
    yield "find", {"name": draw.choice(names_in(folder))}
    yield "ls", {}


SYSTEM = scripted_system(
    "bfcl-files",
    make_environment,
    [look_around, write_a_note, search_the_logs, back_up_a_file, compare_and_rename, remove_scratch_files],
    [file_things_away, revise_with_a_copy, lay_out_a_project, save_a_digest, snapshot_a_folder],
    export,
)
