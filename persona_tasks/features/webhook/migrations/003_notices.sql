-- Webhook calls that are still to be made. They hold ids only.
CREATE TABLE notices (
    notice_id TEXT PRIMARY KEY,
    task_id TEXT NOT NULL,
    status TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    due_at INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX notices_by_time ON notices (due_at);
