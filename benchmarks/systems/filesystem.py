"""The MCP project's server-filesystem, on a small project's folder.

Left out are get_file_info (inode times), read_media_file (media), and read_file, the deprecated name of
read_text_file.
"""

from pathlib import PurePosixPath

from benchmarks.systems.scripted import scripted_system, sometimes
from benchmarks.systems.servers import WORKSPACE, InWorkspace, mcp_server, write_files

FILES = {
    "README.md": "# Harbor\n\nBooks berths for small boats.\n\nOwner: Ana\n",
    "config/app.ini": "[server]\nport = 8080\nworkers = 2\ntimeout = 30\ndebug = false\n",
    "config/database.ini": "[database]\nname = harbor\npool = 5\ntimeout = 10\n",
    "data/berths.csv": "berth,length,free\nA1,8,yes\nA2,12,no\nB1,15,yes\nB2,20,no\n",
    "data/boats.csv": "name,length\nPetrel,7\nMarlin,14\nOsprey,11\n",
    "docs/install.md": "# Install\n\nStatus: draft\n\nRun the setup script.\n",
    "docs/pricing.md": "# Pricing\n\nStatus: draft\n\nA night costs 3 a metre.\n",
    "docs/support.md": "# Support\n\nStatus: final\n\nWrite to the harbor office.\n",
    "logs/api.log": "INFO started\nINFO booked A2\nWARN slow query\nERROR berth C9 unknown\nINFO stopped\n",
    "logs/worker.log": "INFO started\nINFO sent 4 reminders\nERROR mail refused\nINFO stopped\n",
    "notes/monday.txt": "Paint pier B.\nCall the diver.\n",
    "notes/thursday.txt": "Order new ropes.\nCheck the fuel pump.\n",
    "src/booking.py": (
        "from prices import nightly\n\n\ndef quote(length, nights):\n    return nightly(length) * nights\n"
    ),
    "src/main.py": "from booking import quote\n\nprint(quote(10, 2))\n",
    "src/prices.py": "RATE = 3\n\n\ndef nightly(length):\n    return RATE * length\n",
}
FOLDERS = sorted({name.split("/")[0] for name in FILES if "/" in name})


def prepare(root):
    write_files(root, FILES)
    return mcp_server("mcp-server-filesystem", [str(root)])


def full(path):
    return str(PurePosixPath(WORKSPACE, path))


def export():
    rows = [{"path": full(folder), "type": "directory", "content": None} for folder in ["", *FOLDERS]]
    rows += [{"path": full(name), "type": "file", "content": content} for name, content in FILES.items()]
    return {"files": sorted(rows, key=lambda row: row["path"])}


def files_in(folder):
    return [name for name in FILES if name.startswith(f"{folder}/")]


def at(tool, path, **arguments):
    return tool, {"path": full(path)} | arguments


def edit(path, old, new, **arguments):
    return at("edit_file", path, edits=[{"oldText": old, "newText": new}], **arguments)


def move(source, destination):
    return "move_file", {"source": full(source), "destination": full(destination)}


def read_many(paths):
    return "read_multiple_files", {"paths": [full(path) for path in paths]}


def explore_the_project(draw):
    """Find out what the project holds."""
    yield "list_allowed_directories", {}
    yield at("list_directory", "")
    if sometimes(draw):
        yield at("list_directory", draw.choice(["tests", "lib", "README.md"]))
    for folder in draw.sample(FOLDERS, 2):
        yield at(draw.choice(["list_directory", "directory_tree"]), folder)
        yield at("read_text_file", draw.choice(files_in(folder)))
    if sometimes(draw):
        yield at("read_text_file", draw.choice(["LICENSE", "setup.py", "src"]))


def change_a_setting(draw):
    """Change one of the server's settings."""
    setting, old = draw.choice([("port", 8080), ("workers", 2), ("timeout", 30)])
    new = f"{setting} = {old + draw.randint(1, 9)}"
    yield at("search_files", "", pattern="**/*.ini")
    if sometimes(draw):
        yield at("read_text_file", "app.ini")
    yield at("read_text_file", "config/app.ini")
    if sometimes(draw):
        yield edit("config/app.ini", f"{setting}={old}", new)
    yield edit("config/app.ini", f"{setting} = {old}", new, dryRun=True)
    yield edit("config/app.ini", f"{setting} = {old}", new)
    yield at("read_text_file", "config/app.ini")
    yield at("list_directory", "config")


def write_a_report(draw):
    """Write a report from the data files."""
    folder = draw.choice(["reports", "out", "summaries"])
    path = f"{folder}/{draw.choice(['weekly', 'boats', 'occupancy'])}.md"
    content = f"# Report\n\nBerths booked: {draw.randint(1, 40)}\n"
    yield at("list_directory", "data")
    yield read_many(files_in("data"))
    if sometimes(draw, 0.7):
        yield at("write_file", path, content=content)
    yield at("create_directory", folder)
    yield at("write_file", path, content=content)
    yield at("read_text_file", path)
    yield at("list_directory", folder)


def archive_a_file(draw):
    """Move an old file to an archive folder."""
    folder = draw.choice(["notes", "logs", "data"])
    source = draw.choice(files_in(folder))
    destination = f"archive/{PurePosixPath(source).name}"
    yield at("list_directory_with_sizes", folder)
    if sometimes(draw):
        yield move(source, destination)
    yield at("create_directory", "archive")
    yield move(source, destination)
    if sometimes(draw):
        yield at("read_text_file", source)
    yield at("list_directory", folder)
    yield at("list_directory", "archive")
    yield at("read_text_file", destination)


def inspect_the_logs(draw):
    """Look for errors in the logs, and leave a note."""
    log = draw.choice(files_in("logs"))
    yield at("search_files", "logs", pattern="*.log")
    if sometimes(draw, 0.7):
        yield at("read_text_file", f"logs/{draw.choice(['error', 'app', 'server'])}.log", tail=5)
    yield at("read_text_file", log, head=draw.randint(1, 3))
    yield at("read_text_file", log, tail=draw.randint(2, 4))
    yield at("list_directory_with_sizes", "logs", sortBy="size")
    yield at("write_file", "notes/errors.txt", content=f"One error in {log}.\n")
    yield at("list_directory", "notes")


def extend_a_note(draw):
    """Add a line to a note."""
    path = draw.choice(files_in("notes"))
    line = draw.choice(["Buy paint.", "Sweep the slipway.", "Renew the permit.", "Fix the gate."])
    yield at("list_directory", "notes")
    if sometimes(draw):
        yield at("read_text_file", path.replace(".txt", ".md"))
    text = yield at("read_text_file", path)
    yield at("write_file", path, content=f"{text}{line}\n")
    yield at("read_text_file", path)
    yield read_many([*files_in("notes"), draw.choice(["README.md", "notes/friday.txt"])])
    yield at("directory_tree", "notes")


def rename_a_module(draw):
    """Rename a module and correct the file that imports it."""
    old, importer = draw.choice([("prices", "src/booking.py"), ("booking", "src/main.py")])
    new = draw.choice(["tariffs", "billing", "core"])
    yield at("search_files", "src", pattern="*.py")
    yield move(f"src/{old}.py", f"src/{new}.py")
    if sometimes(draw):
        yield at("read_text_file", f"src/{old}.py")
    if sometimes(draw):
        yield edit(importer, f"import {old}", f"import {new}")
    yield at("read_text_file", importer)
    yield edit(importer, f"from {old} ", f"from {new} ")
    yield read_many([importer, f"src/{new}.py"])
    yield at("search_files", "src", pattern="*.py")


def scaffold_a_package(draw):
    """Lay out a new package with a test."""
    name = draw.choice(["tides", "weather", "fuel", "permits"])
    folder = f"packages/{name}"
    if sometimes(draw):
        yield at("list_directory", "packages")
    yield at("create_directory", "packages")
    yield at("create_directory", folder)
    yield at("write_file", f"{folder}/__init__.py", content=f'"""{name.title()}."""\n\nVERSION = "0.1"\n')
    test = f"def test_import():\n    import {name}\n"
    if sometimes(draw):
        yield at("write_file", f"{folder}/tests/test_{name}.py", content=test)
    yield at("create_directory", f"{folder}/tests")
    yield at("write_file", f"{folder}/tests/test_{name}.py", content=test)
    yield edit(f"{folder}/__init__.py", '"0.1"', f'"0.{draw.randint(2, 9)}"')
    yield at("directory_tree", "packages")
    yield at("search_files", "", pattern="**/*.py")


def publish_the_guides(draw):
    """Mark the guides as final, and rename their folder."""
    folder = draw.choice(["manual", "guides", "handbook"])
    guides = draw.sample(files_in("docs"), 2)
    yield at("list_directory", "docs")
    for path in guides:
        yield at("read_text_file", path, head=3)
        yield edit(path, "Status: draft", "Status: final")
    yield move("docs", folder)
    if sometimes(draw):
        yield at("list_directory", "docs")
    yield at("read_text_file", guides[0].replace("docs", folder))
    yield at("list_directory", "")


def change_and_roll_back(draw):
    """Back a file up, change it, and restore the backup."""
    path, old, new = draw.choice(
        [
            ("config/database.ini", "pool = 5", f"pool = {draw.randint(6, 30)}"),
            ("data/berths.csv", "A1,8,yes", "A1,8,no"),
            ("src/prices.py", "RATE = 3", f"RATE = {draw.randint(4, 9)}"),
        ]
    )
    folder = path.split("/")[0]
    text = yield at("read_text_file", path)
    yield at("write_file", f"{path}.bak", content=text)
    yield edit(path, old, new)
    if sometimes(draw, 0.6):
        yield edit(path, old, new)
    yield read_many([path, f"{path}.bak"])
    if sometimes(draw):
        yield move(f"{path}.backup", path)
    yield move(path, f"{path}.rejected")
    yield move(f"{path}.bak", path)
    yield at("read_text_file", path)
    yield at("list_directory_with_sizes", folder)


def rotate_the_logs(draw):
    """Rotate each log and start an empty one."""
    suffix = draw.choice(["1", "old", "prev"])
    for path in draw.sample(files_in("logs"), 2):
        yield move(path, f"{path}.{suffix}")
        if sometimes(draw):
            yield at("read_text_file", path, tail=1)
        yield at("write_file", path, content=draw.choice(["", "INFO rotated\n"]))
        yield at("read_text_file", f"{path}.{suffix}", head=2)
    yield at("list_directory_with_sizes", "logs")
    yield at("search_files", "", pattern=f"**/*.{suffix}")


SYSTEM = scripted_system(
    "filesystem",
    lambda: InWorkspace(prepare),
    [explore_the_project, change_a_setting, write_a_report, archive_a_file, inspect_the_logs, extend_a_note],
    [rename_a_module, scaffold_a_package, publish_the_guides, change_and_roll_back, rotate_the_logs],
    export,
)
