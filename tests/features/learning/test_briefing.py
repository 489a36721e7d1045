"""Who is told lessons with a task, and which."""

import pytest

from tests.support.learning import ALWAYS, quoted_lines

PREAMBLE = " ".join(f"filler{n}" for n in range(50))


def told(daemon, card):
    if "briefingDocumentId" not in card:
        return []
    briefing = daemon.content(card, card["briefingDocumentId"]).decode()
    return [each["lessonId"] for each in quoted_lines(briefing)]


def test_an_agent_is_briefed_unless_that_is_declined_and_a_command_on_request(project, daemon):
    rule = project.accepted("Use pnpm", **ALWAYS)
    card = project.delegate("say(briefing)", worker="acp")
    assert "Use pnpm" in daemon.report(card) and "ringId" not in card
    from_the_owner = daemon.run("say('Hi.')", "acp", workspace=str(project.folder))
    assert told(daemon, from_the_owner) == [rule]
    assert told(daemon, project.delegate("say('Hi.')", worker="acp", brief=False)) == []
    assert daemon.report(project.delegate("Hi.", worker="echo")).strip() == "Hi."
    assert told(daemon, project.delegate("Hi.", worker="echo", brief=True)) == [rule]
    daemon.call("lessons.revise", lessonId=rule, op="retire")


@pytest.mark.parametrize(
    "prompt",
    [
        f"{PREAMBLE} Add the alembic migrations",
        f"{PREAMBLE * 30} Add the alembic migrations",
        f"{''.join(map(chr, range(0x4E00, 0x4E80)))}，然后写数据库迁移",
        'The ticket says "alembic is behind again".',
    ],
    ids=["fifty words", "pages", "Chinese", "quoted"],
)
def test_a_word_counts_wherever_it_stands_in_the_prompt(project, daemon, prompt):
    lesson_id = project.accepted("Alembic needs a single head. 数据库迁移只能有一个头。")
    assert lesson_id in told(daemon, project.delegate(prompt, worker="echo", brief=True))


def test_a_rare_word_outweighs_a_preamble_that_many_lessons_share(project, daemon):
    words = [f"common{n}" for n in range(120)]
    for number in range(10):
        project.accepted(" ".join(words), title=f"Note {number}", load="on_demand")
    lesson_id = project.accepted("Liquibase needs a changelog.")
    prompt = f"{' '.join(words)} Then set up liquibase."
    assert told(daemon, project.delegate(prompt, worker="echo", brief=True)) == [lesson_id]


def test_an_excerpt_is_found_by_the_last_word_of_a_long_message(project, daemon):
    record_id = daemon.retain(project.delegate("echo The pangolin flag is needed."))["recordId"]
    assert project.hook("message", f"{PREAMBLE} pangolin")["recordIds"] == [record_id]


def test_a_recall_that_came_too_late_is_sent_with_the_next_message(project):
    lesson_id = project.accepted("Bandicoots dig at night.")
    assert project.hook("message", "Feed the bandicoots.", answerBy=1)["context"] == ""
    assert lesson_id in project.hook("message", "The bandicoots again.")["context"]
