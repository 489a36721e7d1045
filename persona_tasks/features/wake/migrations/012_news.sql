-- What there is to tell the conversation that made a task: its ending, or that it needs attention.
CREATE TABLE news (
    task_id TEXT NOT NULL,
    occasion TEXT NOT NULL,  -- the status that it ended with, or the id of its attention
    told_by TEXT,  -- NULL until it is told
    PRIMARY KEY (task_id, occasion)
);
CREATE INDEX news_by_teller ON news (told_by);
