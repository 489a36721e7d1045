-- A task's page lists its signals.
ALTER TABLE signals ADD COLUMN task_id TEXT AS (json_extract(body, '$.taskId'));
CREATE INDEX signals_by_task ON signals (task_id);

-- The numbers of the lines to take out, as JSON.
ALTER TABLE edit_conflicts ADD COLUMN lines TEXT NOT NULL DEFAULT '[]';
