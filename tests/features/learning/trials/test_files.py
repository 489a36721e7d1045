import pytest

from persona_tasks.features.learning.contract.trials import Candidate, Guidance
from persona_tasks.features.learning.trials import guidance
from tests.support.rig import refused

BASE, ADDED = "one\ntwo\nthree\nfour\n", "\n## Rule\n\nDo this.\n"
RULE = "Always build without the network.\n"


def published(base, text):
    fields = {"candidate_id": "candidate-1", "title": "", "plan": "", "sha256": "", "created_at": 0}
    return Candidate(**fields, target=Guidance.AGENTS, path="/nowhere", base_text=base, text=text)


@pytest.mark.parametrize(
    ("base", "text", "current", "reverted"),
    [
        (BASE, BASE + ADDED, BASE + ADDED, BASE),
        (BASE, BASE + ADDED, "zero\n" + BASE + ADDED, "zero\n" + BASE),
        (BASE, BASE + ADDED, BASE + ADDED + "Mine.\n", BASE + "Mine.\n"),
        (BASE, BASE + ADDED, BASE + ADDED + "\n## Mine\n\nMore.\n", BASE + "\n## Mine\n\nMore.\n"),
        (BASE, BASE + ADDED, BASE.replace("four", "4") + ADDED, BASE.replace("four", "4")),
        (BASE, BASE + ADDED, BASE + "Mine.\n", BASE + "Mine.\n"),
        (
            BASE,
            BASE.replace("two", "2"),
            BASE.replace("two", "2").replace("four", "4"),
            BASE.replace("four", "4"),
        ),
        (BASE, BASE.replace("two\n", ""), "one\nthree\nfour\nfive\n", BASE + "five\n"),
        ("\ufeffa\r\n", "\ufeffa\r\nb\r\n", "\ufeffa\r\nb\r\nc\r\n", "\ufeffa\r\nc\r\n"),
        ("one", "one\n" + ADDED, "one\n" + ADDED + "Mine.\n", "one\nMine.\n"),
        (BASE, BASE + "Rule.", BASE + "Rule.\nMine.", BASE + "Mine."),
        (BASE, BASE + "Rule.", "zero\n" + BASE + "Rule.", "zero\n" + BASE),
        (BASE, BASE.replace("two", "two!"), "one\ntwo\n3\nfour\n", "one\ntwo\n3\nfour\n"),
        (BASE, BASE + "```\n", "```\n" + BASE + "```\n", "```\n" + BASE),
        (BASE, BASE + ADDED, None, None),
        (None, ADDED, ADDED, None),
        (None, ADDED, ADDED + "Mine.\n", "Mine.\n"),
    ],
)
def test_a_revert_keeps_later_edits(base, text, current, reverted):
    assert guidance.without(published(base, text), current) == reverted


@pytest.mark.parametrize(
    "edited",
    [ADDED.replace("this", "that"), ADDED.replace("\n", "\r\n"), "\n## Law\n\nDo this now.\n"],
)
def test_a_revert_stops_where_the_published_lines_were_edited(edited):
    with refused("LEARN_VERSION_CONFLICT", "near line"):
        guidance.without(published(BASE, BASE + ADDED), BASE + edited)


@pytest.mark.parametrize(
    "current", [RULE + BASE, RULE + BASE + RULE, BASE + RULE.replace(" ", "\n")]
)
def test_a_revert_never_claims_success_with_the_text_moved_copied_or_wrapped(current):
    with refused("LEARN_VERSION_CONFLICT", "moved"):
        guidance.without(published(BASE, BASE + RULE), current)
