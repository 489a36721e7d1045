"""A key is read as it was meant, or its line is named."""

import os

import pytest

from persona_tasks.system.keys_file import passed_variables
from tests.support.rig import refused

NAMES = ["FIRST_KEY", "SOME_KEY", "LAST_KEY"]


def read(tmp_path, line):
    path = tmp_path / "keys.env"
    path.write_bytes(f'\ufeff# Keys\r\nFIRST_KEY=1\r\n\r\n{line}\r\nLAST_KEY="3"\r\n'.encode())
    return passed_variables(NAMES, path)


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("SOME_KEY=sk-1==", "sk-1=="),
        ('  export SOME_KEY = "sk-1"  # mine', "sk-1"),
        ("SOME_KEY='$ecret;'", "$ecret;"),
        ("SOME_KEY=a$b#c", "a$b#c"),
        ('SOME_KEY="-----BEGIN\nAB==\n-----END"', "-----BEGIN\nAB==\n-----END"),
    ],
)
def test_a_line_as_people_type_it_gives_its_value(tmp_path, line, value):
    assert read(tmp_path, line) == {"FIRST_KEY": "1", "SOME_KEY": value, "LAST_KEY": "3"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('export SOME_KEY="secret";', "semicolon"),
        ("SOME_KEY=secret;", "semicolon"),
        ("SOME_KEY: secret", "NAME=value"),
        ("SOME_KEY:secret==", "NAME=value"),
        ("$env:SOME_KEY='secret'", "NAME=value"),
        ("secret", "NAME=value"),
        ('SOME_KEY="secret', "not closed"),
        ("SOME_KEY='secret", "not closed"),
        ('SOME_KEY="secret\nOTHER_KEY=more"', "not closed"),
        ('SOME_KEY=secret"', "not opened"),
        ('SOME_KEY="secret" or so', "follows the closing quote"),
        ("SOME_KEY=“secret”", "curly quotes"),
        ("SOME_KEY=secret\u200b", "invisible"),
        ("SOME_KEY=secret\0", "invisible"),
        ('SOME_KEY="$(pass show secret)"', "no shell"),
    ],
)
def test_any_other_line_is_refused_by_its_number_and_never_quoted(tmp_path, line, cause):
    with pytest.raises(Exception, match=f"keys.env, line 4: .*{cause}") as caught:
        read(tmp_path, line)
    assert "secret" not in str(caught.value).partition("keys.env")[2]


def test_doctor_and_a_new_task_name_the_wrong_line(rig):
    rig.home.keys.write_text("SOME_KEY: secret\n")
    done = rig.cli("doctor", check=False, env={"PATH": os.defpath, "HOME": str(rig.folder)})
    assert done.returncode == 1 and "line 1" in done.stdout
    with refused("TASK_INVALID", "keys.env, line 1"):
        rig.start("true")
