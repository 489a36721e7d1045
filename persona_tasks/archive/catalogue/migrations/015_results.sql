-- These follow the pack's notes, and stay when the task is pruned.
ALTER TABLE tasks ADD COLUMN patch_state TEXT;
ALTER TABLE tasks ADD COLUMN check_state TEXT;
CREATE INDEX tasks_to_review ON tasks (number) WHERE patch_state = 'pending';
CREATE INDEX tasks_with_bad_check ON tasks (number) WHERE check_state IN ('failed', 'broken');

-- They are left out of a persona's lists.
CREATE INDEX tasks_serving_learning ON tasks (number)
WHERE origin = 'learning' AND worker != 'replay';
