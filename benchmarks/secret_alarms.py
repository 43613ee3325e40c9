"""Lists the distinct values that the scrubber replaces in a folder of logs, to be judged by a reader, and times it.

The list shows secrets in the clear, so use it on logs that you may read.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

from nextstate.traces.logs import read_logs
from nextstate.traces.rewrite import all_text
from nextstate.traces.secrets import PLACEHOLDER, find_secrets, placeholder, scrub


def measure(folders):
    trajectories = list(read_logs(*folders, keep_secrets=True))
    places, contexts, size = Counter(), {}, 0
    for trajectory in trajectories:
        text, scrubbed = all_text(trajectory), all_text(scrub(trajectory))
        size += len(text.encode())
        replaced = Counter(PLACEHOLDER.findall(scrubbed))
        for secret in set(find_secrets(text)):
            places[secret] += replaced[placeholder(secret)]
            at = scrubbed.find(placeholder(secret))
            contexts.setdefault(secret, scrubbed[max(0, at - 50) : at])
    for secret, count in places.most_common():
        print(f"{count:5}  {secret[:60]!r}  after {contexts[secret]!r}")
    seconds = min(cpu_seconds(trajectories) for _ in range(5))
    print(f"{len(places)} values in {places.total()} places, in {len(trajectories)} trajectories")
    print(f"{size / 1e6:.1f} MB of text, scrubbed in {seconds:.3f} s of CPU time")


def cpu_seconds(trajectories):
    start = time.process_time()
    for trajectory in trajectories:
        scrub(trajectory)
    return time.process_time() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    measure(**vars(parser.parse_args()))
