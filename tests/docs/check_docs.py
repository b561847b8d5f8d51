"""Compiles and runs the C in the README and the docs, against the library that pkg-config finds.

A ```c block is a whole program, and a ```text block right after it (one line of prose may stand between) is its
output. It must end with status 0. Or the block follows a line `<!-- from PATH -->`, and is an excerpt of that file.
A program that includes "NAME.h" is built without the library, from the NAME.c that the program before it exports.
"""

import re
import shlex
import subprocess
import sys
import tempfile
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(
    r"^(?:<!-- from (?P<source>\S+) -->\n+)?```c\n(?P<code>(?s:.*?))^```\n"
    r"(?:\n*(?:[^`\n].*\n+)?```text\n(?P<output>(?s:.*?))^```\n)?",
    re.MULTILINE,
)
FLAGS = shlex.split(subprocess.check_output(["pkg-config", "--cflags", "--libs", "tapegrad"], text=True))


def without_indent(text):
    return "\n".join(line.strip() for line in text.strip().splitlines())


def build_and_run(code, linked, folder):
    """Returns what is wrong, if anything, and the output."""
    # Reports name the source file, so a program that starts with `// name.c` is compiled under that name.
    named = re.match(r"// ([\w-]+\.c)\b", code)
    name = named[1] if named else "example.c"
    Path(folder, name).write_text(code)
    for command in (["cc", "-std=c11", "-g", "-Wall", "-Wextra", "-Werror", name, *linked, "-lm"], ["./a.out"]):
        ran = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if ran.returncode:
            return f"{command[0]} ended with status {ran.returncode}:\n{ran.stdout}", None
    return None, ran.stdout


def check_program(block, previous):
    code = block["code"]
    linked = FLAGS + (["-lcriterion"] if "criterion.h" in code else [])
    with tempfile.TemporaryDirectory() as folder:
        if exported := re.search(r'^#include "(\w+)\.h"', code, re.MULTILINE):
            build_and_run(previous["code"], FLAGS, folder)
            linked = [f"{exported[1]}.c"]
        problem, output = build_and_run(code, linked, folder)
    if not problem and block["output"] not in (None, output):
        return f"it prints something else:\n{output}"
    return problem


def check_block(block, previous):
    if not block["source"]:
        return check_program(block, previous)
    if without_indent(block["code"]) not in without_indent((ROOT / block["source"]).read_text()):
        return f"this is no longer in {block['source']}"
    return None


def broken_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text()))
    return [target for target in targets if not (page.parent / target).exists()]


def main():
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    blocks = [(page, block) for page in pages for block in BLOCK.finditer(page.read_text())]
    with ThreadPoolExecutor(2) as pool:
        in_order = [block for _, block in blocks]
        results = list(pool.map(check_block, in_order, [None, *in_order]))
    problems = [f"{page.name}: no such file: {target}" for page in pages for target in broken_links(page)]
    for (page, block), problem in zip(blocks, results, strict=True):
        if problem:
            line = block.string.count("\n", 0, block.start()) + 1
            problems.append(f"{page.name}:{line}: {textwrap.indent(problem, '  ').lstrip()}")
    if problems or not blocks:
        sys.exit("\n".join(problems) or "the docs have no code")
    print(f"The {len(blocks)} pieces of C in the docs are right.")


if __name__ == "__main__":
    main()
