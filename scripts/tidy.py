"""Runs clang-tidy on the files named. Usage: tidy.py BUILD-FOLDER FILE...

Most of its time goes on headers, so files are joined end to end and checked as one, with the flags
of the first. If that run complains, each folder is checked apart, and then each file at which it
points is checked alone. Only that verdict counts: files that clash cost time, but do not fail.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CONFIG = Path(__file__).resolve().parent.parent / ".clang-tidy"
MOST_JOINED = 50

# These shape only the machine code.
CODE_FLAG = re.compile(r"-O\d|-fPI[CE]|-D\w+_EXPORTS")
UNITY_INCLUDE = re.compile(r'^#include "(.*)"', re.M)
ANONYMOUS_NAMESPACE = re.compile(r"^namespace \{$(.*?)^\} // namespace$", re.M | re.S)
DECLARED_NAME = re.compile(
    r"^(?!using [\w: ]+;)(?=[a-z]|[A-Z]\w*[a-z]\w*[ :<])[^(={\n]*?(\w+)(?:\(| =| final| ?\{| : |;)",
    re.M,
)


@dataclass
class Source:
    path: Path
    text: str
    # Empty for a file that the build does not compile, or compiles in several ways.
    flags: tuple[str, ...]
    joins: bool
    # A good guess at the names that another file may also define.
    names: set[str]


def may_have_unused_using(text: str) -> bool:
    """If so, a use in a file that follows would hide it."""
    code = re.sub(r'"(?:\\.|[^"\n])*"|//.*', "", text)
    names = re.findall(r"^using [\w:]+::(\S+);", code, re.M)
    return not all(re.search(rf"(?<![\w:.]){re.escape(name)}\b", code) for name in names)


def read_sources(build: Path, paths: list[Path]) -> list[Source]:
    commands = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags = tuple(
            each for each in words[1 : words.index("-o")] if not CODE_FLAG.fullmatch(each)
        )
        file = Path(entry["file"])
        # A unity build compiles a file that only includes others.
        joined = UNITY_INCLUDE.findall(file.read_text()) if file.parent.name == "Unity" else [file]
        for each in joined:
            commands[Path(each).resolve()].append(flags)

    sources = []
    for path in paths:
        text = path.read_text()
        names = set(DECLARED_NAME.findall("".join(ANONYMOUS_NAMESPACE.findall(text))))
        # Programs define the same functions as one another.
        is_program = path.stem.endswith("Fuzzer") or re.search(r"\bmain\(", text)
        flags = commands[path][0] if len(commands[path]) == 1 else ()
        # Code for a GPU is compiled by a command of its own.
        if (listed := path.with_name("compile_flags.txt")).exists():
            flags = (*listed.read_text().split(), f"-I{CONFIG.parent}")
        joins = path.suffix == ".cpp" and bool(flags) and not may_have_unused_using(text)
        joins = joins and not is_program
        for macro in re.findall(r"^#define (\w+)", text, re.M):
            text += f"#undef {macro}\n"
        sources.append(Source(path, text, flags, joins, names))
    return sources


def top_folder(source: Source) -> str:
    return source.path.relative_to(CONFIG.parent).parts[0]


def can_follow(source: Source, batch: list[Source]) -> bool:
    first = batch[0]
    return (
        source.joins
        and first.joins
        and set(source.flags) <= set(first.flags)
        and top_folder(source) == top_folder(first)
        and len(batch) < MOST_JOINED
        and not any(source.names & other.names for other in batch)
    )


def make_batches(sources: list[Source]) -> list[list[Source]]:
    batches: list[list[Source]] = []
    for source in sorted(sources, key=lambda source: -len(source.flags)):
        if batch := next((batch for batch in batches if can_follow(source, batch)), None):
            batch.append(source)
        else:
            batches.append([source])
    return sorted(batches, key=lambda batch: -sum(len(source.text) for source in batch))


def tidy(*arguments: str | Path) -> str:
    """Returns the complaints, of which a pass has none."""
    command = ["clang-tidy-22", "--quiet", f"--config-file={CONFIG}", *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return f"{done.stdout}clang-tidy ended with {done.returncode}\n" if done.returncode else ""


def check(build: Path, batch: list[Source]) -> str:
    if len(batch) <= 1:
        return "".join(
            tidy(each.path, "--", *each.flags) if each.flags else tidy("-p", build, each.path)
            for each in batch
        )

    folders = sorted({source.path.parent for source in batch})
    includes = [f"-iquote{folder}" for folder in folders]
    # Copied, not included, since some checks look only at the main file.
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        joined.write("".join(source.text + "\n" for source in batch))
        joined.flush()
        complaints = tidy(joined.name, "--", *batch[0].flags, *includes)
    if not complaints:
        return ""
    # If two folders' headers clash, no one file is to blame, and all would be checked alone.
    if len(folders) > 1:
        print("checking apart:", *map(os.path.relpath, folders), flush=True)
        parts = ([each for each in batch if each.path.parent == folder] for folder in folders)
        return "".join(check(build, part) for part in parts)

    owners = [source.path for source in batch for _ in source.text.split("\n")]
    lines = re.findall(rf"{re.escape(joined.name)}:(\d+):\d+: (?:fatal )?error", complaints)
    blamed = {owners[min(int(line), len(owners)) - 1] for line in lines} or set(owners)
    alone = [source for source in batch if source.path in blamed]
    print("checking alone:", *(os.path.relpath(source.path) for source in alone), flush=True)
    rest = [source for source in batch if source.path not in blamed]
    return "".join(check(build, [source]) for source in alone) + check(build, rest)


def main() -> int:
    build, *paths = (Path(argument).resolve() for argument in sys.argv[1:])
    batches = make_batches(read_sources(build, paths))
    failed = False
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for complaints in pool.map(lambda batch: check(build, batch), batches):
            print(complaints, end="", flush=True)
            failed |= bool(complaints)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
