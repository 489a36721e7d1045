-- Whether the task's worker kept state outside the task's folders. It outlives a forget.
ALTER TABLE tasks ADD COLUMN shares_history INTEGER NOT NULL DEFAULT 0;
