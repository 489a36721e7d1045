-- Candidates and their trials. A record is JSON in `body`: see contract/proving.py.

CREATE INDEX lessons_by_memory ON lessons (json_extract(body, '$.corrects'))
WHERE json_extract(body, '$.corrects') NOT NULL;

CREATE TABLE candidates (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    stage TEXT AS (json_extract(body, '$.stage')) STORED,
    path TEXT AS (json_extract(body, '$.path')) STORED,
    project TEXT AS (json_extract(body, '$.project')) STORED,
    lesson_id TEXT AS (json_extract(body, '$.lessonId')) STORED,
    applied_at INTEGER AS (json_extract(body, '$.appliedAt')) STORED,
    body TEXT NOT NULL
);
CREATE INDEX candidates_by_project ON candidates (project, applied_at);

CREATE TABLE trials (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    candidate_id TEXT AS (json_extract(body, '$.candidateId')) STORED,
    sha256 TEXT AS (json_extract(body, '$.sha256')) STORED,
    state TEXT AS (json_extract(body, '$.state')) STORED,
    assessed_lesson_id TEXT AS (json_extract(body, '$.assessedLessonId')) STORED,
    body TEXT NOT NULL
);
CREATE INDEX trials_by_state ON trials (state);

CREATE TABLE trial_runs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    trial_id TEXT AS (json_extract(body, '$.trialId')) STORED,
    task_id TEXT AS (json_extract(body, '$.taskId')) STORED,
    check_task_id TEXT AS (json_extract(body, '$.checkTaskId')) STORED,
    outcome TEXT AS (json_extract(body, '$.outcome')) STORED,
    body TEXT NOT NULL
);
CREATE INDEX runs_by_trial ON trial_runs (trial_id);
CREATE INDEX runs_by_task ON trial_runs (task_id);
CREATE INDEX runs_by_check ON trial_runs (check_task_id);
CREATE INDEX runs_under_way ON trial_runs (number) WHERE outcome IS NULL AND task_id NOT NULL;

-- Which version of a published file each later task started with.
CREATE TABLE later_tasks (
    number INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL,
    candidate_id TEXT NOT NULL,
    version TEXT,
    text TEXT NOT NULL,
    is_read INTEGER NOT NULL DEFAULT 0,  -- its events have been searched for signs of following
    followed INTEGER,
    UNIQUE (task_id, candidate_id)
);
CREATE INDEX later_by_candidate ON later_tasks (candidate_id);
CREATE INDEX later_unread ON later_tasks (number) WHERE NOT is_read;

CREATE TABLE edit_conflicts (candidate_id TEXT PRIMARY KEY, path TEXT NOT NULL);

CREATE TRIGGER erase_proving AFTER INSERT ON tombstones BEGIN
    INSERT OR IGNORE INTO compaction_due SELECT 1
    WHERE new.node GLOB 'candidate-*' OR new.node GLOB 'trial-*';

    UPDATE trials SET body = json_set(body, '$.state', 'void', '$.finding', NULL) WHERE id IN (
        SELECT trial_id FROM trial_runs WHERE task_id = new.node OR check_task_id = new.node);
    UPDATE trials SET body = json_set(body, '$.state', 'void', '$.finding', NULL, '$.setup', NULL)
    WHERE id = new.node;
    UPDATE trials SET body = json_set(body, '$.sha256', NULL)
    WHERE new.node GLOB 'candidate-*' AND candidate_id = new.node;
    DELETE FROM trial_runs WHERE trial_id = new.node OR task_id = new.node OR check_task_id = new.node;
    DELETE FROM later_tasks WHERE task_id = new.node OR candidate_id = new.node;
    -- One that may be in a file stays until the cleanup has used its text to take it out again.
    DELETE FROM candidates WHERE id = new.node
        AND (path IS NULL OR stage NOT IN ('approved', 'applied', 'reverting'));
END;
