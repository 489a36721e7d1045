-- No table here holds task text: that lives only in packs.

CREATE TABLE tasks (
    number INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL UNIQUE,
    request_key TEXT NOT NULL UNIQUE,
    session_id TEXT NOT NULL UNIQUE,
    parent_session_id TEXT,
    origin TEXT NOT NULL,
    provenance TEXT NOT NULL,
    worker TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    status TEXT NOT NULL,
    stop_reason TEXT,
    error_code TEXT,
    cancel_requested_at INTEGER,
    capture TEXT NOT NULL,
    capture_error TEXT,
    -- These follow the pack, and may lag behind it while the task runs.
    sealed INTEGER NOT NULL,
    pack_bytes INTEGER NOT NULL,
    used_bytes INTEGER NOT NULL,
    largest_bytes INTEGER NOT NULL,
    document_count INTEGER NOT NULL,
    event_count INTEGER NOT NULL,
    -- What the run folder keeps after the task: the worker's session, or an uncollected spool.
    run_bytes INTEGER NOT NULL
);
CREATE INDEX tasks_by_status ON tasks (status, number);
CREATE INDEX tasks_unsettled ON tasks (number) WHERE capture IN ('open', 'halted');
CREATE INDEX tasks_with_run_folder ON tasks (updated_at) WHERE run_bytes > 0;

-- Kept by triggers, so that counting costs the same in an archive of any size.
CREATE TABLE totals (
    status TEXT PRIMARY KEY,
    tasks INTEGER NOT NULL DEFAULT 0,
    used_bytes INTEGER NOT NULL DEFAULT 0,
    stored_bytes INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TRIGGER count_new_task AFTER INSERT ON tasks BEGIN
    INSERT OR IGNORE INTO totals (status) VALUES (new.status);
    UPDATE totals SET tasks = tasks + 1, used_bytes = used_bytes + new.used_bytes,
        stored_bytes = stored_bytes + new.pack_bytes + new.run_bytes WHERE status = new.status;
END;

CREATE TRIGGER count_changed_task AFTER UPDATE ON tasks BEGIN
    UPDATE totals SET tasks = tasks - 1, used_bytes = used_bytes - old.used_bytes,
        stored_bytes = stored_bytes - old.pack_bytes - old.run_bytes WHERE status = old.status;
    INSERT OR IGNORE INTO totals (status) VALUES (new.status);
    UPDATE totals SET tasks = tasks + 1, used_bytes = used_bytes + new.used_bytes,
        stored_bytes = stored_bytes + new.pack_bytes + new.run_bytes WHERE status = new.status;
END;

-- The provenance graph. Nodes are opaque ids: see provenance.py.
CREATE TABLE derived_from (
    source TEXT NOT NULL,
    derived TEXT NOT NULL,
    PRIMARY KEY (source, derived)
) WITHOUT ROWID;

-- Small JSON values, such as the limits.
CREATE TABLE properties (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
