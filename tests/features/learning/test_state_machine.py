"""Random requests from the agent and the owner, against a real archive."""

import contextlib
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from msgspec import to_builtins

from persona_tasks import TaskError
from persona_tasks.contract import ids
from persona_tasks.features.learning.contract.requests import (
    Citation,
    Decide,
    Propose,
    Recall,
    Revise,
)
from persona_tasks.features.learning.contract.terms import (
    Author,
    Belief,
    LessonKind,
    LinkType,
    Operation,
)
from persona_tasks.features.learning.lessons import lessons, revising
from persona_tasks.features.learning.recall import recall
from persona_tasks.features.learning.settings import Learning
from persona_tasks.features.learning.store import Actor, LearningStore
from persona_tasks.features.learning.tables import CHANGES, EVENTS, EVIDENCE, LESSONS
from tests.support.archives import new_task, open_archive

AUTHORS = st.sampled_from([Author.AGENT, Author.OWNER])
PICK = st.integers(0, 5)
FIT_FIELDS = {"match", "revalidateOn", "lastValidatedAt"}
LIFECYCLE_FIELDS = {"lifecycle", "acceptedAt", "reviewedBy"}
# What each request may change in any lesson. No entry holds two axes.
MAY_CHANGE = {
    "assess": {"belief"},
    "refute": {"belief"},
    "contradicts": {"belief"},
    "evidence": set(),
    "related_to": set(),
    "derived_from": set(),
    "edit": {"statement", "belief"},  # a belief holds only for the words that it was given for
    "scope": FIT_FIELDS,
    "revalidate": FIT_FIELDS,
    **dict.fromkeys(
        ("retire", "withdraw", "restore", "supersede", "supersedes", "decide"), LIFECYCLE_FIELDS
    ),
}
EVENT_OF = {
    "belief": {"epistemic_state_changed"},
    "lifecycle": {"lifecycle_changed", "withdrawn"},
    "match": {"scope_changed"},
    "statement": {"edited"},
}


class Ledger(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.archive = self.stack.enter_context(contextlib.closing(open_archive(folder)))
        self.task_id = new_task(self.archive, "x" * 1000).task_id
        self.cited = 0

    def teardown(self):
        self.stack.close()

    def desk(self, author):
        return LearningStore(self.archive, Learning(), Actor(author))

    def citation(self):
        self.cited += 1
        return (Citation(self.task_id, ids.document_id(self.task_id, 0), 0, self.cited),)

    def pick(self, table, number):
        found = self.archive.catalogue.read(table.select, "ORDER BY number")
        return found[number % len(found)] if found else None

    def state(self):
        def everything(db):
            stored = {each.lesson_id: to_builtins(each) for each in LESSONS.select(db)}
            links = sorted(map(tuple, db.execute("SELECT * FROM links")))
            return stored, EVENTS.select(db, "ORDER BY number"), EVIDENCE.select(db), links

        return self.archive.catalogue.read(everything)

    def attempt(self, name, author, act):
        before = self.state()
        try:
            act(self.desk(author))
        except TaskError:
            assert self.state() == before
            return
        after = self.state()
        logged = after[1][len(before[1]) :]
        assert after[1][: len(before[1])] == before[1]
        assert {event.actor for event in logged} <= {author}
        for lesson_id, new in after[0].items():
            own = [event for event in logged if event.lesson_id == lesson_id]
            if old := before[0].get(lesson_id):
                self.check_change(name, author, old, new, own)
            else:
                assert own[0].type == "created"
                assert author is Author.OWNER or new["lifecycle"] == "proposed"
        noted = {each for event in logged for each in event.after.get("evidenceIds", ())}
        assert {each.evidence_id for each in after[2] if each not in before[2]} == noted
        linked = {tuple(event.after.values()) for event in logged if event.type == "relation_added"}
        assert set(after[3]) - set(before[3]) == linked

    def check_change(self, name, author, old, new, events):
        changed = {field for field in new if new[field] != old[field]} - {"version"}
        assert changed <= MAY_CHANGE[name], (name, changed)
        if changed:
            assert new["version"] > old["version"]
        if new["version"] > old["version"]:
            assert events
        for field in changed:
            (event,) = [each for each in events if field in each.after]
            assert (event.before[field], event.after[field]) == (old[field], new[field])
            assert event.type in EVENT_OF.get(field, {event.type})
        if author is Author.AGENT and old["lifecycle"] != "proposed":
            assert changed <= {"belief", "lastValidatedAt"}
            assert new["belief"] != "refuted" or old["belief"] == "refuted"

    @initialize()
    def start(self):
        for author in (Author.OWNER, Author.OWNER, Author.AGENT):
            self.propose(author, LessonKind.DIAGNOSIS)

    @rule(author=AUTHORS, kind=st.sampled_from([LessonKind.DIAGNOSIS, LessonKind.CONSTRAINT]))
    def propose(self, author, kind):
        request = Propose(kind=kind, title="Title", statement="Subject.", evidence=self.citation())
        self.attempt("evidence", author, lambda desk: lessons.propose(desk, request))

    def revise(self, name, author, number, op, **more):
        lesson_id = self.pick(LESSONS, number).lesson_id
        request = Revise(lesson_id=lesson_id, op=Operation(op), reason="Because.", **more)
        self.attempt(name, author, lambda desk: revising.revise(desk, request))

    @rule(author=AUTHORS, number=PICK, belief=st.sampled_from(Belief), cites=st.booleans())
    def assess(self, author, number, belief, cites):
        evidence = self.citation() if cites else ()
        self.revise("assess", author, number, "assess", belief=belief, evidence=evidence)

    @rule(author=AUTHORS, number=PICK, op=st.sampled_from(["refute", "evidence", "revalidate"]))
    def cite(self, author, number, op):
        self.revise(op, author, number, op, evidence=self.citation())

    @rule(author=AUTHORS, number=PICK, op=st.sampled_from(["retire", "withdraw", "restore"]))
    def move(self, author, number, op):
        self.revise(op, author, number, op)

    @rule(author=AUTHORS, number=PICK, op=st.sampled_from(["edit", "supersede"]))
    def reword(self, author, number, op):
        self.revise(op, author, number, op, statement=f"Subject {self.citation()[0].end}.")

    @rule(author=AUTHORS, number=PICK, os=st.sampled_from(["linux", "mac"]))
    def narrow(self, author, number, os):
        self.revise("scope", author, number, "scope", match={"os": os})

    @rule(
        author=AUTHORS,
        number=PICK,
        other=PICK,
        link=st.sampled_from(sorted(MAY_CHANGE.keys() & set(LinkType))),
    )
    def link(self, author, number, other, link):
        other_id = self.pick(LESSONS, other).lesson_id
        self.revise(link, author, number, "link", link=LinkType(link), other_lesson_id=other_id)

    @rule(number=PICK, accepts=st.booleans())
    def decide(self, number, accepts):
        request = Decide(lesson_ids=(self.pick(LESSONS, number).lesson_id,))
        self.attempt(
            "decide",
            Author.OWNER,
            lambda desk: desk.write(revising.decide, request, accepts=accepts),
        )

    @rule(number=PICK)
    def accept_change(self, number):
        if change := self.pick(CHANGES, number):
            request, name = (
                Decide(change_ids=(change.change_id,)),
                change.revision.link or change.revision.op,
            )
            self.attempt(
                name, Author.OWNER, lambda desk: desk.write(revising.decide, request, accepts=True)
            )

    @rule(os=st.sampled_from(["linux", "mac"]))
    def fit_is_worked_out_and_moves_nothing(self, os):
        before = self.state()
        chosen = recall.choose(
            self.desk(Author.AGENT), Recall("subject", {"os": os}), is_explicit=True
        )
        assert self.state() == before
        for each in chosen.lessons:
            stored = before[0][each.lesson_id]
            assert (stored["lifecycle"], each.fit) == ("current", "applicable")
            assert stored["match"] in ({}, {"os": os})


TestAxesAndAudit = Ledger.TestCase
TestAxesAndAudit.settings = settings(max_examples=25, stateful_step_count=30)
