-- What each ended task used, with a row for each of its models. NULL is unknown.
CREATE TABLE spending (
    task_id TEXT NOT NULL,
    ended_at INTEGER NOT NULL,
    model TEXT,
    input_tokens INTEGER,
    output_tokens INTEGER,
    cached_input_tokens INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    cost_usd REAL
);
CREATE INDEX spending_by_task ON spending (task_id);
CREATE INDEX spending_by_time ON spending (ended_at);

-- The figures outlive a forget, which would otherwise lift the day's cap.
CREATE TRIGGER unname_spending AFTER INSERT ON tombstones WHEN new.node GLOB 'task-*' BEGIN
    UPDATE spending SET model = NULL WHERE task_id = new.node;
END;
