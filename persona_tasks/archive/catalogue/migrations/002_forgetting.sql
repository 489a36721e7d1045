-- The ledger's records, once applied. With them, a damaged ledger can be written again.
CREATE TABLE forgets (
    number INTEGER PRIMARY KEY,
    forget_id TEXT NOT NULL UNIQUE,
    record BLOB NOT NULL
);

CREATE TABLE tombstones (node TEXT PRIMARY KEY) WITHOUT ROWID;

-- The feed for a host's memory. A row points into a pack, or says that its record is revoked.
CREATE TABLE excerpts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    record_id TEXT NOT NULL UNIQUE,
    task_id TEXT REFERENCES tasks (task_id)  -- NULL: revoked
);
CREATE INDEX excerpts_by_task ON excerpts (task_id);

CREATE INDEX tasks_without_provenance ON tasks (task_id)
WHERE origin = 'assistant_delegation' AND provenance = 'none' AND status != 'revoked';

-- A caller that forgets to check still cannot bring anything back.
CREATE TRIGGER refuse_forgotten_source BEFORE INSERT ON derived_from
WHEN EXISTS (SELECT 1 FROM tombstones WHERE node IN (new.source, new.derived))
BEGIN SELECT RAISE(ABORT, 'forgotten'); END;

CREATE TRIGGER refuse_forgotten_task BEFORE INSERT ON tasks
WHEN new.status != 'revoked' AND EXISTS (SELECT 1 FROM tombstones WHERE node = new.task_id)
BEGIN SELECT RAISE(ABORT, 'forgotten'); END;

CREATE TRIGGER refuse_revival BEFORE UPDATE ON tasks WHEN old.status = 'revoked'
BEGIN SELECT RAISE(ABORT, 'forgotten'); END;

CREATE TRIGGER refuse_forgotten_excerpt BEFORE INSERT ON excerpts
WHEN EXISTS (SELECT 1 FROM tombstones WHERE node = new.task_id)
BEGIN SELECT RAISE(ABORT, 'forgotten'); END;
