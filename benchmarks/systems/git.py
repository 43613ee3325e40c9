"""mcp-server-git, with all of its tools.

The server cannot write files, so the repository starts with uncommitted work. Its history has fixed authors and
dates. A commit made in an episode takes the real time, and so a new hash.
"""

import os
import re
import subprocess
import tempfile
from pathlib import Path

from benchmarks.systems.scripted import scripted_system, sometimes
from benchmarks.systems.servers import WORKSPACE, InWorkspace, mcp_server, write_files

SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C", "TZ": "UTC"}

README = "# Ledger\n\nKeeps invoices and their totals.\n"
INVOICE = "def total(lines):\n    return sum(line.price * line.count for line in lines)\n"
TAX = "RATE = 0.2\n\n\ndef tax(amount):\n    return amount * RATE\n"
CONFIG = "currency: EUR\nretries: 3\ntimeout: 30\n"
USAGE = "# Usage\n\nRun `ledger total FILE`.\n"

# The branch, the author, the message and the files written. A branch starts from main as main then is.
HISTORY = [
    ("main", "Ana Silva", "Start the project", {"README.md": README, "src/invoice.py": INVOICE}),
    ("main", "Ben Okafor", "Add tax", {"src/tax.py": TAX, "config.yaml": CONFIG}),
    ("main", "Ana Silva", "Describe usage", {"docs/usage.md": USAGE, "scripts/old_import.sh": "cat *.csv\n"}),
    ("release/1.0", "Chen Wei", "Release 1.0", {"VERSION": "1.0.0\n"}),
    ("main", "Chen Wei", "Test totals", {"tests/test_invoice.py": "def test_empty():\n    assert total([]) == 0\n"}),
    ("feature/export", "Ben Okafor", "Export as CSV", {"src/export.py": "def to_csv(rows):\n    return rows\n"}),
    ("feature/export", "Ben Okafor", "Describe exports", {"docs/export.md": "# Export\n\nUse `--csv`.\n"}),
    ("fix/rounding", "Ana Silva", "Round tax to cents", {"src/tax.py": TAX.replace("amount * RATE", "cents(amount)")}),
    ("main", "Ben Okafor", "Add a changelog", {"CHANGELOG.md": "# Changes\n\n- Totals and tax\n"}),
]
UNCOMMITTED = {
    "README.md": README + "\nInstall it with pip.\n",
    "src/invoice.py": INVOICE + "\n\ndef is_empty(lines):\n    return not lines\n",
    "src/tax.py": TAX.replace("0.2", "0.21"),
    "config.yaml": CONFIG.replace("30", "60"),
    "src/discount.py": "def discount(amount, share):\n    return amount * (1 - share)\n",
    "tests/test_tax.py": "def test_zero():\n    assert tax(0) == 0\n",
    "notes.txt": "Ask Chen about the next release.\n",
}
DELETED = "scripts/old_import.sh"
CHANGED = [*UNCOMMITTED, DELETED]
BRANCHES = ["release/1.0", "feature/export", "fix/rounding"]


def run_git(root, *arguments, variables=None):
    environment = {"PATH": os.environ["PATH"]} | SETTINGS | (variables or {})
    result = subprocess.run(["git", *arguments], cwd=root, env=environment, check=True, capture_output=True, text=True)
    return result.stdout


def create_repository(root):
    run_git(root, "init", "--initial-branch=main", "--template=")
    run_git(root, "config", "user.name", "Dana Levi")
    run_git(root, "config", "user.email", "dana@example.com")
    current = "main"
    for day, (branch, author, message, files) in enumerate(HISTORY, start=10):
        if branch != current:
            run_git(root, "checkout", "main")
            run_git(root, "checkout", "-B", branch)
            current = branch
        write_files(root, files)
        date = f"2025-03-{day}T10:00:00+00:00"
        signature = f"{author} <{author.split()[0].lower()}@example.com>"
        dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        run_git(root, "add", ".")
        run_git(root, "commit", "--author", signature, "--message", message, variables=dates)
    write_files(root, UNCOMMITTED)
    (root / DELETED).unlink()


def prepare(root):
    create_repository(root)
    return mcp_server("mcp-server-git", ["--repository", str(root)], SETTINGS)


def export():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        create_repository(root)
        commits = []
        commit_files = []
        for line in run_git(root, "log", "--all", "--reverse", "--format=%H|%P|%an|%ae|%aI|%s").splitlines():
            commit = dict(zip(["hash", "parent", "author", "email", "date", "message"], line.split("|"), strict=True))
            commits.append(commit)
            for path in run_git(root, "ls-tree", "-r", "--name-only", commit["hash"]).splitlines():
                content = run_git(root, "show", f"{commit['hash']}:{path}")
                commit_files.append({"commit": commit["hash"], "path": path, "content": content})
        branches = []
        for line in run_git(root, "branch", "--format=%(refname:short) %(objectname)").splitlines():
            name, commit_hash = line.split()
            branches.append({"name": name, "commit": commit_hash})
        working_files = []
        for path in sorted(run_git(root, "ls-files", "--cached", "--others").splitlines()):
            if (root / path).exists():
                working_files.append({"path": path, "content": (root / path).read_text()})
    return {
        "repository": {"path": WORKSPACE, "branch": "main", "user": "Dana Levi", "email": "dana@example.com"},
        "commits": commits,
        "branches": branches,
        "commit_files": commit_files,
        "working_files": working_files,
    }


def git(command, **arguments):
    return f"git_{command}", {"repo_path": WORKSPACE} | arguments


def hashes_in(reply):
    return re.findall(r"\b[0-9a-f]{40}\b", reply)


def commit_one_change(draw):
    """Commit one of the changed files."""
    path = draw.choice(CHANGED)
    message = f"{draw.choice(['Update', 'Revise', 'Tidy'])} {Path(path).stem}"
    yield git("status")
    yield git("diff_unstaged")
    if sometimes(draw):
        yield git("commit", message=message)
    if sometimes(draw):
        yield git("add", files=[f"lib/{Path(path).name}"])
    yield git("add", files=[path])
    yield git("diff_staged")
    yield git("commit", message=message)
    yield git("log", max_count=draw.randint(1, 3))
    yield git("status")


def start_a_branch(draw):
    """Put some of the work on a new branch."""
    topic = draw.choice(["discounts", "cleanup", "settings", "totals"])
    branch = f"feature/{topic}"
    yield git("branch", branch_type="local")
    if sometimes(draw):
        yield git("checkout", branch_name=branch)
    if sometimes(draw):
        yield git("create_branch", branch_name=draw.choice(BRANCHES))
    yield git("create_branch", branch_name=branch)
    yield git("checkout", branch_name=branch)
    yield git("add", files=draw.sample(CHANGED, 2))
    yield git("commit", message=f"Start on {topic}")
    yield git("status")
    yield git("branch", branch_type="all")


def read_history(draw):
    """Summarise the recent commits."""
    log = yield git("log", max_count=draw.randint(3, 6))
    for commit in draw.sample(hashes_in(log), 3):
        yield git("show", revision=commit)
    if sometimes(draw, 0.7):
        yield git("show", revision=draw.choice(["v1.0", "master", "HEAD~9"]))
    yield git("show", revision=f"HEAD:{draw.choice(['README.md', 'src/tax.py', 'setup.py'])}")
    yield git("diff", target=f"HEAD~{draw.randint(1, 3)}")


def review_a_branch(draw):
    """See what another branch holds."""
    branch = draw.choice(BRANCHES)
    yield git("branch", branch_type="local")
    if sometimes(draw):
        yield git("diff", target=branch.split("/")[1])
    yield git("diff", target=branch)
    yield git("checkout", branch_name=branch)
    yield git("log", max_count=draw.randint(2, 4))
    yield git("show", revision="HEAD")
    yield git("checkout", branch_name="main")
    yield git("status")


def undo_staging(draw):
    """Stage everything, think better of it, and stage only a part."""
    yield git("add", files=["."])
    yield git("status")
    yield git("reset")
    if sometimes(draw, 0.6):
        yield git("commit", message="Save the work so far")
    yield git("diff_staged")
    yield git("add", files=draw.sample(CHANGED, draw.randint(1, 3)))
    yield git("diff_staged", context_lines=draw.choice([1, 3]))
    yield git("status")


def cut_a_release(draw):
    """Make a release branch, and check which branches have the latest commit."""
    branch = f"release/1.{draw.randint(0, 3)}"
    log = yield git("log", max_count=2)
    yield git("branch", branch_type="local", contains=hashes_in(log)[0])
    if sometimes(draw):
        yield git("create_branch", branch_name=branch, base_branch="master")
    yield git("create_branch", branch_name=branch, base_branch="main")
    yield git("checkout", branch_name=branch)
    yield git("status")
    yield git("branch", branch_type="local")


def split_into_commits(draw):
    """Commit the work by area, and read each commit back."""
    areas = {
        "tax": ["src/tax.py", "tests/test_tax.py"],
        "invoices": ["src/invoice.py", "src/discount.py"],
        "housekeeping": ["README.md", DELETED],
        "configuration": ["config.yaml"],
    }
    for area in draw.sample(sorted(areas), 3):
        if sometimes(draw, 0.3):
            yield git("add", files=[f"{area}/"])
        yield git("add", files=areas[area])
        reply = yield git("commit", message=f"Finish the changes to {area}")
        yield git("show", revision=hashes_in(reply)[0])
    if sometimes(draw):
        yield git("commit", message="Finish the rest")
    yield git("diff_unstaged")
    yield git("log", max_count=4)


def prepare_a_hotfix(draw):
    """Commit a fix on a branch of the last release, and go back to main."""
    branch = f"hotfix/1.0.{draw.randint(1, 5)}"
    if sometimes(draw, 0.6):
        yield git("create_branch", branch_name=branch, base_branch="1.0")
    yield git("create_branch", branch_name=branch, base_branch="release/1.0")
    yield git("checkout", branch_name=branch)
    if sometimes(draw):
        yield git("add", files=["CHANGELOG.md"])
    yield git("add", files=[draw.choice(["config.yaml", "src/tax.py", "src/invoice.py"])])
    yield git("commit", message=f"Fix the problem in ticket {draw.randint(200, 299)}")
    yield git("log", max_count=3)
    yield git("checkout", branch_name="main")
    yield git("status")
    yield git("branch", branch_type="local", not_contains="main")


def trace_a_file(draw):
    """Find out how one file differs between versions."""
    path = draw.choice(["src/tax.py", "config.yaml", "docs/usage.md", "src/invoice.py"])
    log = yield git("log", start_timestamp=f"2025-03-{draw.randint(10, 12)}T00:00:00")
    commit = draw.choice(hashes_in(log))
    yield git("show", revision=f"{commit}:{path}")
    if sometimes(draw, 0.7):
        yield git("show", revision=f"origin/main:{path}")
    for branch in draw.sample(BRANCHES, 2):
        yield git("show", revision=f"{branch}:{path}")
    yield git("branch", branch_type="all", contains=commit)
    yield git("diff_unstaged", context_lines=draw.choice([0, 1, 3]))


def park_the_work(draw):
    """Save all the work on a branch of its own, so as to look at a colleague's fix."""
    branch = f"wip/{draw.choice(['monday', 'dana', 'draft'])}"
    yield git("checkout", branch_name="fix/rounding")
    yield git("create_branch", branch_name=branch)
    yield git("checkout", branch_name=branch)
    yield git("add", files=["."])
    yield git("commit", message="Work in progress")
    yield git("checkout", branch_name=draw.choice(["fix/rounding", "feature/export"]))
    yield git("status")
    yield git("diff", target="main")
    if sometimes(draw):
        yield git("create_branch", branch_name=branch)
    yield git("checkout", branch_name=branch)
    yield git("log", max_count=2)


def audit_before_committing(draw):
    """Commit everything but the private notes."""
    others = [path for path in CHANGED if path != "notes.txt"]
    first = draw.sample(others, 3)
    yield git("add", files=[*first, "notes.txt"])
    yield git("diff_unstaged")
    yield git("reset")
    if sometimes(draw, 0.7):
        yield git("add", files=[*first, ".gitignore"])
    yield git("add", files=first)
    yield git("add", files=draw.sample(others, 2))
    yield git("status")
    yield git("commit", message="Bring the project up to date\n\nThe notes stay out of the repository.")
    if sometimes(draw):
        yield git("commit", message="Bring the project up to date")
    yield git("diff", target="HEAD")
    yield git("branch", branch_type="local", contains="HEAD")


SYSTEM = scripted_system(
    "git",
    lambda: InWorkspace(prepare),
    [commit_one_change, start_a_branch, read_history, review_a_branch, undo_staging, cut_a_release],
    [split_into_commits, prepare_a_hotfix, trace_a_file, park_the_work, audit_before_committing],
    export,
)
