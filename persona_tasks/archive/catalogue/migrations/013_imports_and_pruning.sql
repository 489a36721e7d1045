-- See `project_key`. NULL until the pack has been read for it, and for a forgotten task.
ALTER TABLE tasks ADD COLUMN project TEXT;
CREATE INDEX tasks_without_project ON tasks (number) WHERE project IS NULL AND status != 'revoked';

-- Imported sessions are listed and counted apart.
CREATE INDEX tasks_delegated ON tasks (number) WHERE origin != 'import';
CREATE INDEX tasks_imported ON tasks (created_at) WHERE origin = 'import';

DROP TRIGGER count_new_task;
DROP TRIGGER count_changed_task;
DROP TABLE totals;
CREATE TABLE totals (
    status TEXT NOT NULL,
    is_imported INTEGER NOT NULL,
    tasks INTEGER NOT NULL DEFAULT 0,
    used_bytes INTEGER NOT NULL DEFAULT 0,
    stored_bytes INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (status, is_imported)
) WITHOUT ROWID;
INSERT INTO totals SELECT status, 0, count(*), sum(used_bytes), sum(pack_bytes + run_bytes)
FROM tasks GROUP BY status;

CREATE TRIGGER count_new_task AFTER INSERT ON tasks BEGIN
    INSERT OR IGNORE INTO totals (status, is_imported) VALUES (new.status, new.origin = 'import');
    UPDATE totals SET tasks = tasks + 1, used_bytes = used_bytes + new.used_bytes,
        stored_bytes = stored_bytes + new.pack_bytes + new.run_bytes
    WHERE status = new.status AND is_imported = (new.origin = 'import');
END;

CREATE TRIGGER count_changed_task AFTER UPDATE ON tasks BEGIN
    UPDATE totals SET tasks = tasks - 1, used_bytes = used_bytes - old.used_bytes,
        stored_bytes = stored_bytes - old.pack_bytes - old.run_bytes
    WHERE status = old.status AND is_imported = (old.origin = 'import');
    INSERT OR IGNORE INTO totals (status, is_imported) VALUES (new.status, new.origin = 'import');
    UPDATE totals SET tasks = tasks + 1, used_bytes = used_bytes + new.used_bytes,
        stored_bytes = stored_bytes + new.pack_bytes + new.run_bytes
    WHERE status = new.status AND is_imported = (new.origin = 'import');
END;

-- Pruned tasks whose files are still to be removed, each with the ranges that are cited.
CREATE TABLE pruning (task_id TEXT PRIMARY KEY, spans TEXT NOT NULL) WITHOUT ROWID;

-- Edges outlive pruning. With those of tasks, this index took a quarter of a pruned task's bytes.
DROP INDEX sources_by_derived;
CREATE INDEX sources_by_derived ON derived_from (derived)
WHERE derived NOT GLOB 'task-*' AND derived NOT GLOB 'conversation-*';
