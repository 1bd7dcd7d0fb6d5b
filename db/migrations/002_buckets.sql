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
