import pytest

from persona_tasks.features.learning.trials.differences import visible_diff


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("a\n", "a\r\n", ["-a", "+a<CRLF>"]),
        ("a\r\n", "b\r\n", ["-a", "+b"]),
        ("a\n", "a", ["-a", "+a", "\\ No newline at end of file"]),
        ("a b\n", "a\u00a0b \n", ["-a b", "+a<U+00A0>b<U+0020>"]),
        (
            "",
            "\ufeffa\u200b\u202e\U000e0041\ufe0f\r!\n",
            ["+<U+FEFF>a<U+200B><U+202E><U+E0041><U+FE0F><U+000D>!"],
        ),
        ("", "\t中文 é\n", ["+\t中文 é"]),
    ],
)
def test_a_diff_hides_nothing_that_an_agent_would_read(old, new, changed):
    assert visible_diff(old, new).split("\n")[3:] == changed
