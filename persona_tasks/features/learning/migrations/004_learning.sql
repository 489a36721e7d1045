-- Learning's tables, the only ones that hold text. A record is JSON in `body`: see
-- contract/learning/records.py. Other columns repeat what queries need of it.

ALTER TABLE tasks ADD COLUMN held INTEGER NOT NULL DEFAULT 0;  -- it waits for the owner's consent
CREATE INDEX sources_by_derived ON derived_from (derived);

CREATE TABLE goals (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, body TEXT NOT NULL);

CREATE TABLE reflections (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    goal_id TEXT AS (json_extract(body, '$.goalId')) STORED,
    body TEXT NOT NULL
);
CREATE INDEX reflections_by_goal ON reflections (goal_id);

CREATE TABLE rings (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    goal_id TEXT AS (json_extract(body, '$.goalId')) STORED,
    task_id TEXT AS (json_extract(body, '$.taskId')) STORED,
    project TEXT AS (json_extract(body, '$.project')) STORED,
    state TEXT AS (json_extract(body, '$.state')) STORED,
    validity TEXT AS (json_extract(body, '$.validity')) STORED,
    closed_at INTEGER AS (json_extract(body, '$.closedAt')) STORED,
    distilled_at INTEGER AS (json_extract(body, '$.distilledAt')) STORED,
    body TEXT NOT NULL
);
CREATE INDEX rings_by_goal ON rings (goal_id);
CREATE INDEX rings_by_task ON rings (task_id);
CREATE INDEX rings_by_state ON rings (state, distilled_at);

CREATE TABLE signals (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT AS (json_extract(body, '$.kind')) STORED,
    state TEXT AS (json_extract(body, '$.state')) STORED,
    project TEXT AS (json_extract(body, '$.project')) STORED,
    created_at INTEGER AS (json_extract(body, '$.createdAt')) STORED,
    body TEXT NOT NULL
);
CREATE INDEX signals_by_state ON signals (state);
CREATE INDEX signals_by_kind ON signals (kind, created_at);

CREATE TABLE lessons (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    lifecycle TEXT AS (json_extract(body, '$.lifecycle')) STORED,
    load TEXT AS (json_extract(body, '$.load')) STORED,
    kind TEXT AS (json_extract(body, '$.kind')) STORED,
    track TEXT AS (json_extract(body, '$.track')) STORED,
    scope_id TEXT AS (json_extract(body, '$.scopeId')) STORED,
    goal_id TEXT AS (json_extract(body, '$.goalId')) STORED,
    version INTEGER AS (json_extract(body, '$.version')) STORED,
    body TEXT NOT NULL
);
CREATE INDEX lessons_by_lifecycle ON lessons (lifecycle, load);

CREATE TABLE evidence (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    lesson_id TEXT AS (json_extract(body, '$.lessonId')) STORED,
    body TEXT NOT NULL
);
CREATE INDEX evidence_by_lesson ON evidence (lesson_id);

CREATE TABLE events (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    lesson_id TEXT AS (json_extract(body, '$.lessonId')) STORED,
    body TEXT NOT NULL
);
CREATE INDEX events_by_lesson ON events (lesson_id);

CREATE TABLE changes (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    lesson_id TEXT AS (json_extract(body, '$.lessonId')) STORED,
    body TEXT NOT NULL
);

CREATE TABLE distillations (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, body TEXT NOT NULL);
CREATE TABLE forget_requests (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, body TEXT NOT NULL);

CREATE TABLE links (
    lesson_id TEXT NOT NULL,
    link TEXT NOT NULL,
    other_lesson_id TEXT NOT NULL,
    PRIMARY KEY (lesson_id, link, other_lesson_id)
) WITHOUT ROWID;
CREATE INDEX links_by_other ON links (other_lesson_id);

CREATE TABLE uses (
    lesson_id TEXT NOT NULL,
    user TEXT NOT NULL,
    version INTEGER NOT NULL,
    shown_at INTEGER,
    adopted_at INTEGER,
    followed INTEGER,
    shadow INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (lesson_id, user)
) WITHOUT ROWID;
CREATE INDEX uses_by_user ON uses (user);

-- What recall has put into a conversation: a record's id, or a lesson's with its version.
CREATE TABLE recalled (
    conversation TEXT NOT NULL,
    item TEXT NOT NULL,
    in_context INTEGER NOT NULL DEFAULT 1,  -- 0 after a compaction
    PRIMARY KEY (conversation, item)
) WITHOUT ROWID;

-- Tasks that hold a lesson's words without being derived from it. Rows outlive the lesson.
CREATE TABLE exposures (
    lesson_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    PRIMARY KEY (lesson_id, task_id)
) WITHOUT ROWID;

-- The reply to each of a host's writes, to give again if the call is repeated. Ids only.
CREATE TABLE learning_calls (
    request_key TEXT PRIMARY KEY,
    record_id TEXT NOT NULL,
    reply TEXT NOT NULL
) WITHOUT ROWID;

-- Its rowids are the numbers of lessons.
CREATE VIRTUAL TABLE lesson_words USING fts5(words, tokenize = 'porter unicode61 remove_diacritics 2');

-- Ended tasks that the signal rules have yet to read.
CREATE TABLE unexamined (task_id TEXT PRIMARY KEY);

CREATE TRIGGER examine_ended_task AFTER UPDATE OF capture ON tasks
WHEN old.capture IN ('open', 'halted') AND new.capture IN ('complete', 'incomplete')
    AND new.status != 'revoked' AND new.origin != 'replay'
BEGIN INSERT OR IGNORE INTO unexamined VALUES (new.task_id); END;

-- Forgetting. Erased text stays in free pages until the file is compacted, which this row demands.
CREATE TABLE compaction_due (due INTEGER PRIMARY KEY CHECK (due = 1));

CREATE TRIGGER erase_forgotten AFTER INSERT ON tombstones BEGIN
    INSERT OR IGNORE INTO compaction_due SELECT 1 WHERE substr(new.node, 1, instr(new.node, '-') - 1)
        IN ('lesson', 'evidence', 'event', 'change', 'goal', 'reflection', 'ring', 'signal');

    INSERT INTO events (id, body) SELECT 'event-' || substr(id, 10), json_object(
        'eventId', 'event-' || substr(id, 10), 'lessonId', lesson_id, 'type', 'forgotten',
        'at', 1000 * strftime('%s'), 'actor', 'rule', 'before', json_object('evidenceId', id))
    FROM evidence WHERE id = new.node;
    UPDATE lessons SET body = json_set(body, '$.version', version + 1,
        '$.lostCitations', json_extract(body, '$.lostCitations') + 1)
    WHERE id = (SELECT lesson_id FROM evidence WHERE id = new.node);
    UPDATE events SET body = json_set(body, '$.reason', '', '$.conversation', NULL) WHERE id = new.node;

    DELETE FROM evidence WHERE id = new.node;
    DELETE FROM lessons WHERE id = new.node;
    DELETE FROM changes WHERE id = new.node;
    DELETE FROM goals WHERE id = new.node;
    DELETE FROM reflections WHERE id = new.node;
    DELETE FROM rings WHERE id = new.node;
    DELETE FROM signals WHERE id = new.node;
    DELETE FROM distillations WHERE id = new.node;
    DELETE FROM forget_requests WHERE id = new.node;
    DELETE FROM unexamined WHERE task_id = new.node;
    DELETE FROM uses WHERE user = new.node;
    DELETE FROM recalled WHERE conversation = new.node;
END;

CREATE TRIGGER erase_with_lesson AFTER DELETE ON lessons BEGIN
    DELETE FROM lesson_words WHERE rowid = old.number;
    DELETE FROM evidence WHERE lesson_id = old.id;
    DELETE FROM events WHERE lesson_id = old.id;
    DELETE FROM changes WHERE lesson_id = old.id;
    DELETE FROM uses WHERE lesson_id = old.id;
    DELETE FROM links WHERE lesson_id = old.id OR other_lesson_id = old.id;
END;

CREATE TRIGGER refuse_forgotten_lesson BEFORE INSERT ON lessons
WHEN EXISTS (SELECT 1 FROM tombstones WHERE node = new.id)
BEGIN SELECT RAISE(ABORT, 'forgotten'); END;
