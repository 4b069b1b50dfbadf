# `ds init`, help, completion and color.

import os
import pty
import re
import shlex
import subprocess

import numpy as np
import pytest
from harness import STEPS, assert_fields, atoms, save, where, whole_step, write_steps


def least(job):
    return float(re.search(r"least = (\S+);", (job.folder / "first.ds").read_text())[1])


def test_init_before_and_after_a_first_run(job):
    assert "ds init` again" in job.command("ds", "init")
    job.run(write_steps)
    job.command("ds", "init")
    assert "int64_t id;" in (job.folder / "first.ds").read_text()
    assert job.command("dsc", "first.ds") == ""
    assert "step files already" not in job.run(write_steps)
    column = re.search(r"input\.(\w+)\[0\]", (job.folder / "first.ds").read_text())[1]
    for step in STEPS:
        fields = whole_step(step)
        kept = where(fields, fields[column][:, 0] >= least(job))
        assert 0 < len(kept["id"]) < len(fields["id"])
        assert_fields(job.step("first", step), kept)

    # Every comment that is a key is a valid one.
    config = job.folder / "ds.toml"
    config.write_text(re.sub(r"^# (\w+ = )", r"\1", config.read_text(), flags=re.M))
    job.command("ds", "graph")
    before = config.read_text()
    assert "'ds.toml' is already here" in job.command("ds", "init", status=1)
    assert config.read_text() == before


@pytest.mark.parametrize("name", ["T", "double", "while", 'a "b" \\', "x; int y", "x[2]"])
def test_init_takes_any_name(job, name):
    values = np.arange(24.0).reshape(2, 3, 4)
    job.command("ds", "init", save(job, "in.h5", {name: values}), "--stream", 'a"b')
    assert job.command("ds", "graph").startswith('a"b  (stream)')
    bind = [] if name == "T" else ["--bind", f"measured={name}"]
    job.command("ds", "apply", "first.ds", "in.h5", "-o", "out", *bind)
    assert job.step("first", 0)[name][...].tolist() == values[values >= 11.5].tolist()


def write_two(tap):
    tap.write(0, atoms(tap.rank, 0))
    tap.open("other").write(0, {"n": np.arange(3)})


def test_init_asks_which_stream(job):
    job.run(write_two)
    assert "there are atoms, other" in job.command("ds", "init", status=1)
    job.command("ds", "init", "--stream", "other")
    assert least(job) == 1


def test_each_example_in_help_is_valid_usage(job):
    commands = job.command("ds", "complete", "").split()
    assert len(commands) > 20
    for command in commands:
        text = job.command("ds", command, "--help")
        examples = re.findall(
            rf"\bds ({command}\b.*?)(?: \|.*|\))?$", text.split("Examples:")[1], re.M
        )
        assert examples, command
        for example in examples if command != "doctor" else []:
            # Never the example's own command.
            words = shlex.split(re.sub(" -- .*", " -- true", example).replace("per-node", "1"))
            done = subprocess.run(["ds", *words], cwd=job.folder, capture_output=True)
            assert done.returncode in (0, 1), (example, done.stderr)
    for program in "ds", "dsc", "ds-stager":
        assert "Examples:" in job.command(program, "--help")
        assert re.fullmatch(rf"{program} \d+\.\d+\.\d+\n", job.command(program, "--version"))


@pytest.mark.parametrize(
    "case",
    [
        ("ds re", "resume remove report recover"),
        ("ds convert out --to ", "vtkhdf openpmd netcdf h5md lammps-dump"),
        ("ds push out hot --ev", "--every"),
        ("ds pause out ", "hot"),
        ("ds ls out --service h", "hot"),
        ("ds apply std:ta", "tag tails"),
        ("ds run -- re", ""),
    ],
)
def test_completion_in_bash(job, case):
    (job.out / "hot").mkdir(parents=True)
    ask = 'source <(ds completion bash); COMP_WORDBREAKS=" :" COMP_LINE=$0 COMP_POINT=${#0}; _ds ds'
    said = job.command("bash", "-c", ask + '; echo "${COMPREPLY[@]}"', case[0])
    assert said.split() == case[1].split(), said


@pytest.mark.parametrize("command", [["ds", "ls", "absent"], ["dsc", "absent.ds"]])
def test_color_is_for_terminals_alone(job, command):
    def on_terminal(**variables):
        ours, theirs = pty.openpty()
        subprocess.run(command, stderr=theirs, env=os.environ | {"TERM": "xterm"} | variables)
        return os.read(ours, 4096)

    assert b"\033[1;31merror:\033[0m" in on_terminal(NO_COLOR="")
    assert b": error: " in on_terminal(NO_COLOR="1")
    assert b": error: " in on_terminal(TERM="dumb")
    assert ": error: " in job.command("env", "TERM=xterm", *command, status=1)
