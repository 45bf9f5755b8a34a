"""Regenerate the timing tables of docs/performance.md, each from the command in its comment.

python benchmarks/page.py [SCRIPT ...]
"""

import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/performance.md"
BLOCK = re.compile(r"<!-- bench: ([\w. -]+) -->\n.*?<!-- end -->", re.S)


def table(head: list[str], rows: list[list]) -> None:
    """What a script prints for the page."""
    for cells in head, ["---"] * len(head), *rows:
        print(f"| {' | '.join(map(str, cells))} |")


def main() -> None:
    for command in BLOCK.findall(PAGE.read_text("utf-8")):
        script, *words = command.split()
        if sys.argv[1:] and script not in sys.argv[1:]:
            continue
        print(command, file=sys.stderr)
        printed = subprocess.check_output([sys.executable, HERE / script, *words], encoding="utf-8")
        rows = "".join(f"{line}\n" for line in printed.splitlines() if line.startswith("|"))
        block = f"<!-- bench: {command} -->\n{rows}<!-- end -->"
        text = BLOCK.sub(
            lambda old, c=command, b=block: b if old[1] == c else old[0], PAGE.read_text("utf-8")
        )
        PAGE.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
