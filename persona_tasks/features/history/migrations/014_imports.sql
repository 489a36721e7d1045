-- Each file, or row of a database, as it was when it was last imported. Both numbers are hashes.
CREATE TABLE import_sources (source INTEGER PRIMARY KEY, stamp INTEGER NOT NULL, task_id TEXT NOT NULL);

-- The task that counts each model call, so that a fork does not count what it inherits.
-- A call is a hash, and its task is the start of the task's id, as a number.
CREATE TABLE counted_calls (call INTEGER PRIMARY KEY, task INTEGER NOT NULL);

-- Two sessions with the same calls, of which no log says which is the fork. It is noted both ways.
CREATE TABLE shared_history (
    task_id TEXT NOT NULL,
    other_id TEXT NOT NULL,
    PRIMARY KEY (task_id, other_id)
) WITHOUT ROWID;
