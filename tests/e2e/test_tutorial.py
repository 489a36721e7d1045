"""The tutorial's commands print what it shows, with the real DSH and a scripted model."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.model import Model, shell
from tests.support.rig import SCRIPTS, Rig, dsh_worker, need_dsh, toml

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"
SHORT_ID = r"(?<=[ \n])[0-9a-f]{8}\b"
START_OF_ID = r"(?<=task-)[0-9a-f]{8}"
END = "end of output"
SCRIPTS_BY_PROMPT = {
    "The total is too low": [
        shell(r"sed -i.old 's/\[1:\]//' cart.py && rm cart.py.old"),
        {"text": "`total` skipped the first price. It now sums them all."},
    ],
    "an empty cart": [
        shell("echo 'assert total([]) == 0' >> test.py"),
        {"text": "Its total is 0, and test.py now says so."},
    ],
}


def decide(conversation):
    steps = iter(())
    for kind, text in conversation:
        if kind == "user":
            steps = next((iter(s) for key, s in SCRIPTS_BY_PROMPT.items() if key in text), steps)
        elif kind in ("result", "assistant"):
            next(steps)
    return next(steps)


def commands_and_outputs():
    blocks = re.findall(r"```console\n(.*?)```", TUTORIAL.read_text("utf-8"), re.S)
    return re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks))


def comparable(text):
    """Ids, sizes, counts and ages differ from run to run."""
    text = re.sub(f"[0-9a-f]{{32}}|{SHORT_ID}", "ID", text)
    text = text.replace("<$", "$")  # prices vary by the hour
    return re.sub(r"\d[\d,.]*( (?:[KMGT]i)?B| s| min)?", "N", text).split()


@pytest.mark.long
def test_the_tutorial_prints_what_it_shows(tmp_path):
    need_dsh()
    rig = Rig(tmp_path, tmp_path / "persona")
    environment = {"HOME": str(tmp_path), "PATH": f"{SCRIPTS}:{os.defpath}", "LANG": "C.UTF-8"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with (
        Model(decide) as model,
        subprocess.Popen(["bash"], env=environment, text=True, **pipes) as bash,
    ):
        worker = dsh_worker(model, tmp_path, pass_env=["DEEPSEEK_API_KEY"])
        del worker["env"]["DEEPSEEK_API_KEY"]
        rig.home.config.unlink()
        real_ids = {}
        try:
            for command, shown in commands_and_outputs():
                typed = re.sub(SHORT_ID, lambda found: real_ids[found[0]], command)
                print(f"{{ {typed}; }} </dev/null; echo {END} $?", file=bash.stdin, flush=True)
                printed = ""
                while not (line := bash.stdout.readline()).startswith(END):
                    printed += line.replace(str(tmp_path), "/home/you")
                assert (line.split()[-1], comparable(printed)) == ("0", comparable(shown)), printed
                pairs = zip(
                    *(re.findall(START_OF_ID, each) for each in (shown, printed)), strict=True
                )
                real_ids.update(pairs)
                if command.endswith(" init"):  # send DSH to the scripted model
                    rig.home.config.write_text(f"workers = {toml({'deepseek': worker})}\n")
        finally:
            rig.close()
            model.shutdown()
    assert len(real_ids) == 2
