"""What the parsers make of files as people write them, and of our own exports."""

import re

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from persona_tasks.features.learning.contract.records import Lesson
from persona_tasks.features.learning.contract.terms import Author, LessonKind, Load, Track
from persona_tasks.features.learning.files import evo_memory, skill
from persona_tasks.features.learning.files.entries import File, lines_of, trimmed
from tests.support.lesson_files import PATTERNS, PRINCIPLES, SKILL
from tests.support.rig import refused


def entries_of(text, name="principles.md"):
    return evo_memory.read([File.unsaved(name, text)]).entries


def words_of(text, name="principles.md"):
    return [entry.words for entry in entries_of(text, name)]


def test_principles_and_patterns_are_read_field_by_field():
    first, second = entries_of(PRINCIPLES)
    assert first.words == {
        "kind": "constraint",
        "load": "always",
        "track": "config",
        "title": "Pin the 字体 package",
        "statement": "Pin it in the lock file.\nCheck the PDF afterwards.",
        "why": "An update moved every line break: twice.",
        "generalize": "Pin what decides the layout.",
        "tags": (),
    }
    assert first.headers == {"#": "P007", "category": "config", "reviewer": "the night shift"}
    assert "why" not in second.words
    (pattern,) = words_of(PATTERNS, "patterns/debug.md")
    assert (pattern["kind"], pattern["load"], pattern["track"]) == (
        "procedure",
        "relevant",
        "debug",
    )
    assert (pattern["context"], pattern["tags"]) == ("A server will not start", ("ports", "端口"))
    assert pattern["statement"].endswith("## who listens\nss -ltnp\n```\n\n### Then\n\nStop it.")


EDITS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: re.sub(r"(?m)^(\w+:.*|---|###.*)$", "\n\\1\n \n", text),
    "letter case": lambda text: re.sub(r"(?m)^\w+:|P0", lambda m: m[0].swapcase(), text),
    "full-width colon": lambda text: re.sub(r"(?m)^(\w+|### P\d+): ", "\\1：", text),
    "title on top": lambda text: "# My principles\n\nKept by hand.\n\n---\n\n" + text,
    "titles between": lambda text: text.replace("### P012", "---\n\n## Backups\n\n### P012"),
    "other level": lambda text: text.replace("### ", "##"),
    "no hashes": lambda text: text.replace("### ", ""),
    "bold list": lambda text: re.sub(r"(?m)^(\w+):", "- **\\1:**", text),
    "wrapped": lambda text: text.replace("moved every", "moved\n    every"),
    "long rule": lambda text: text.replace("---", "-------- "),
    "no final line end": str.rstrip,
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_hand_edited_file_reads_like_a_clean_one(edit):
    text = edit(PRINCIPLES)
    assert text != PRINCIPLES and words_of(text) == words_of(PRINCIPLES)
    start, end = entries_of(text)[0].span
    assert re.fullmatch(r"(?is)#* ?P007.*afterwards\.", text[start:end])


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("shift\n---\n", "shift\n", 6, "`---`"),
        ("why: An", "why An", 3, "name: value"),
        ("category: config", "why: Because.", 3, "twice"),
        ("category: config", "meta: {oops", 2, "JSON"),
        ("category: config", "id: lesson-12", 2, "32 hex"),
        ("### P012: Test the restore\n", "", 11, "no heading"),
        ("Pin what", "x" * 1001, 1, "generalize"),
        ("Check the", "Check\0", 8, "UTF-8"),
        ("Check the", "```\nCheck the", 8, "never closed"),
        ("Check the", "<!-- Check the", 8, "never closed"),
        ("category: config", "tags:\n  - a: b", 2, "one word"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_what_cannot_be_read_is_refused_with_its_line(old, new, line, cause):
    with refused("TASK_INVALID", f"principles.md, line {line}:", cause):
        entries_of(PRINCIPLES.replace(old, new))


EXAMPLE = "### P000: An example\nwhy: To show how.\n---\nWrite yours like this.\n"


@pytest.mark.parametrize("wrapping", ["```md\n{}```", "~~~~\n```\n{}```\n~~~~", "<!--\n{}-->"])
def test_an_example_in_code_or_a_comment_is_no_lesson(wrapping):
    example = wrapping.format(EXAMPLE)
    above = evo_memory.read([File.unsaved("principles.md", f"{example}\n\n{PRINCIPLES}")])
    assert [entry.words for entry in above.entries] == words_of(PRINCIPLES)
    assert len(above.notes) == 1 and "lines 1 to" in above.notes[0]
    *_, last = within = words_of(f"{PRINCIPLES}\n{example}\n")
    assert len(within) == 2 and last["statement"].endswith(example) is ("<!--" not in example)


@pytest.mark.parametrize("ending", ["\n# keep pinned", "\n\n# keep pinned", "\n## Keep pinned"])
def test_a_last_line_that_starts_with_a_hash_is_kept(ending):
    first, _ = words_of(PRINCIPLES.replace("afterwards.", f"afterwards.{ending}"))
    assert first["statement"].endswith(f"afterwards.{ending}")


def test_a_title_between_entries_is_named_as_left_out():
    text = PRINCIPLES.replace("### P012", "## Backups\n\n### P012")
    (note,) = evo_memory.read([File.unsaved("principles.md", text)]).notes
    assert "line 10: " in note


@pytest.mark.parametrize(
    ("header", "field", "value"),
    [
        ("tags:\n  - a\n  - 'b, c'\n  - 1.10", "tags", ("a", "b, c", "1.10")),
        ("tags:\n- a\n- no", "tags", ("a", "no")),
        ("steps:\n  1. Look.\n  2. Leap.", "steps", "1. Look.\n2. Leap."),
        ("steps: |\n  # Look\n\n  why: to see", "steps", "# Look\n\nwhy: to see"),
        ("context: >-\n  When it\n  rains.", "context", "When it rains."),
    ],
)
def test_a_header_may_be_written_as_yaml_does(header, field, value):
    assert words_of(PRINCIPLES.replace("category: config", header))[0][field] == value


TRICKY = [
    "<!--",
    "|",
    "- g",
    "---",
    "## A",
    "### P1: b",
    "P2: c",
    "why: d",
    "id: e",
    "```",
    "\\",
    "# f",
    '"',
    " ",
    ",",
]
TEXT = st.lists(
    st.sampled_from([*TRICKY, *"\n\n\n\n\rx字：[]\t\x1b\x85\u2028\u3000\ufeff", "\r\n"]),
    max_size=12,
).map("".join)


def lesson(number=0, **fields):
    fixed = {"kind": LessonKind.DIAGNOSIS, "author": Author.OWNER, "created_at": 0, "title": "T"}
    return Lesson(lesson_id=f"lesson-{number:032}", **fixed | fields)


@given(TEXT, TEXT, TEXT, st.sampled_from([Load.ALWAYS, Load.RELEVANT, Load.NEVER]))
@example("P9: a", "One\n\n### P002: Two\nwhy: x\n---\nThree\n---", '"a\\nb"', Load.ALWAYS)
@example("# a", "```\n## Two\ncontext: x\n---\n\\## Three\n# Four", "a, b", Load.RELEVANT)
def test_text_that_looks_like_structure_survives_a_round_trip(title, statement, note, load):
    said = {"title": title, "statement": statement, "steps": note, "load": load}
    said |= {"tags": ("x" + note[:20], "y"), "track": Track.TRADE, "match": {"os": note[:20]}}
    both = [lesson(n, headers={"seen by": note}, **said) for n in (1, 2)]
    name = "principles.md" if load is Load.ALWAYS else "patterns/general.md"
    found = entries_of(evo_memory.write(both)[name], name)
    assert [entry.lesson_ids for entry in found] == [(each.lesson_id,) for each in both]
    for entry in found:
        wanted = said | {"statement": trimmed(lines_of(statement)), "kind": "diagnosis"}
        assert {"steps": ""} | entry.words == wanted
        assert entry.headers["seen by"] == note


def test_a_code_sample_is_exported_without_backslashes():
    sample = "```yaml\n# a comment\n---\na: 1\n```"
    assert sample in evo_memory.write([lesson(statement=sample)])["patterns/general.md"]


def test_headers_from_a_bundle_cannot_add_lines_of_their_own():
    headers = {"why": "x", "a\n---\nb": "y", "note": "z\n---\n## Forged"}
    text = evo_memory.write([lesson(statement="S", headers=headers)])["patterns/general.md"]
    (entry,) = entries_of(text, "general.md")
    assert entry.headers == {"note": headers["note"]} and "why" not in entry.words


def test_a_skill_keeps_its_front_matter():
    (entry,) = skill.read(File.unsaved("SKILL.md", "\ufeff" + SKILL), "tidy-logs").entries
    text = skill.write("tidy-logs", None, [lesson(headers=entry.headers, **entry.words)])
    _, front, body = text.split("---\n", 2)
    front, original = yaml.safe_load(front), yaml.safe_load(SKILL.split("---\n")[1])
    assert front["metadata"].pop("persona-tasks-lessons") == "lesson-" + "0" * 32
    del front["metadata"]["persona-tasks-sha256"]
    assert (front, body) == (original, SKILL.split("---\n", 2)[2])


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("name: tidy-logs", "name: Tidy--Logs", 2, "lowercase"),
        ("name: tidy-logs", "name: other", 2, "folder"),
        ("Use when", "Use: when", 3, "YAML"),
        ("Use when", "x" * 1024, 3, "1,024"),
        ("license: MIT", "a: &a [1]\nb: *a", 5, "aliases"),
        ("license: MIT", "a: !!python/object/apply:os.getpid []", 4, "YAML"),
        ("license: MIT", "a: " + "[" * 50, 4, "levels deep"),
        ("Use when logs fill the disk.", '"\\ud800"', 1, "Unicode"),
        ("license: MIT", "a: !!bool [perhaps]", 4, "YAML"),
        ("---\nname", "name", 1, "front matter"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_skill_against_the_rules_is_refused_with_its_line(old, new, line, cause):
    with refused("TASK_INVALID", f"SKILL.md, line {line}:", cause):
        skill.read(File.unsaved("SKILL.md", SKILL.replace(old, new)), "tidy-logs")


def test_a_skills_values_stay_as_written_and_its_folder_can_name_it():
    kept = "version: 1.10\nfast: no\nsince: 2026-1-2 3:04:05\nmode: 0755\nbuild: '1.10'"
    text = SKILL.replace("name: tidy-logs", kept)
    (entry,) = skill.read(File.unsaved("SKILL.md", text), "tidy-logs").entries
    assert entry.words["title"] == "tidy-logs"
    assert kept in skill.write("tidy-logs", None, [lesson(headers=entry.headers, **entry.words)])
