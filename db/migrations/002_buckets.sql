-- Format version 2.

-- The range of M that a search stands for, once the candidates have been compared across it. `high` is 2^63 - 1
-- if the range has no end. `adaptive` is 1 if `tune` chose the range, and 0 if the user did.
CREATE TABLE buckets (
  search_id INTEGER NOT NULL REFERENCES searches,
  low INTEGER NOT NULL,
  high INTEGER NOT NULL,
  adaptive INTEGER NOT NULL,
  PRIMARY KEY (search_id, low, high, adaptive)
) WITHOUT ROWID;

-- The "params" and "constraints" of a user's manifest as JSON, as they were when the kernel was last tuned. They are
-- no part of its hash.
CREATE TABLE constraints (
  family TEXT NOT NULL,
  kernel_hash TEXT NOT NULL,
  stated_at INTEGER NOT NULL,
  text TEXT NOT NULL,
  PRIMARY KEY (family, kernel_hash)
);

-- The second copy lets an integrity check notice a damaged text.
CREATE INDEX constraint_texts ON constraints (text);

-- Version 1 blamed a config for a signal that came from outside: SIGINT, SIGKILL or SIGTERM.
UPDATE measurements SET status = 'launch_error', log = 'ended from outside: ' || log
WHERE status = 'crash' AND (log LIKE 'the worker was killed by signal 2 (%'
  OR log LIKE 'the worker was killed by signal 9 (%' OR log LIKE 'the worker was killed by signal 15 (%');
