-- Format version 2.

-- A problem is its provenance's family, `m` and `key`, which is the text of a ProblemKey. The columns from `n` to
-- `bias` repeat the fields that shapes show, for selecting and ordering. A new field needs no column.
--
-- SQLite cannot change a constraint in place. A rename would rewrite the table's definition, differently in each
-- release, so the rows go out and come back instead.
DROP VIEW results;
DROP VIEW search_details;
CREATE TEMP TABLE searches_1 AS SELECT * FROM searches;
DROP TABLE searches;

CREATE TABLE searches (
  id INTEGER PRIMARY KEY,
  provenance_id INTEGER NOT NULL REFERENCES provenances,
  m INTEGER NOT NULL,
  key TEXT NOT NULL,
  n INTEGER NOT NULL,
  k INTEGER NOT NULL,
  dtype TEXT NOT NULL,
  groups INTEGER NOT NULL,
  bias INTEGER NOT NULL,
  used_at INTEGER NOT NULL,
  UNIQUE (n, k, m, dtype, groups, bias, key, provenance_id)
);

-- Version 1 kept a quantisation's group size in `n`, with 1 for a whole row.
INSERT INTO searches
SELECT s.id, provenance_id, m,
  iif(family = 'QUANT_ROWWISE', '', 'N=' || n || ' ') || 'K=' || k || ' dtype=' || dtype
    || iif(groups != 1 OR family IN ('GROUPED_GEMM-A16W16', 'GROUPED_GEMM-A8W8_BLOCKSCALE'), ' groups=' || groups, '')
    || iif(bias, ' bias=true', '')
    || iif(family = 'QUANT_ROWWISE' AND n != 1, ' group_size=' || n, ''),
  n, k, dtype, groups, bias, s.used_at
FROM searches_1 s LEFT JOIN provenances p ON p.id = provenance_id;
DROP TABLE searches_1;

-- A search is current if `latest_kernel` and `newest` both hold. They are derived, and ties are broken by content,
-- so that the order of merges cannot matter.
CREATE VIEW search_details AS
SELECT s.id, s.provenance_id, p.model, d.name AS device, p.family, p.kernel_hash, p.driver, p.compiler,
  s.dtype, s.m, s.n, s.k, s.groups, s.bias, s.key, s.used_at,
  p.kernel_hash = (
    SELECT q.kernel_hash FROM provenances q WHERE q.model = p.model AND q.family = p.family
    ORDER BY q.used_at DESC, q.kernel_hash DESC LIMIT 1
  ) AS latest_kernel,
  NOT EXISTS (
    SELECT 1 FROM searches t CROSS JOIN provenances q ON q.id = t.provenance_id
    WHERE (t.n, t.k, t.m, t.dtype, t.groups, t.bias, t.key) = (s.n, s.k, s.m, s.dtype, s.groups, s.bias, s.key)
      AND (q.model, q.family, q.kernel_hash) = (p.model, p.family, p.kernel_hash)
      AND (t.used_at, q.driver, q.compiler) > (s.used_at, p.driver, p.compiler)
  ) AS newest
FROM searches s CROSS JOIN provenances p ON p.id = s.provenance_id CROSS JOIN devices d ON d.model = p.model;

CREATE VIEW results AS
SELECT s.device, s.family, s.m, s.n, s.k, c.config, r.status,
  CASE r.status WHEN 'ok' THEN r.time_us END AS time_us,
  s.dtype, s.bias, s.groups, s.model, r.method, r.spread, r.samples, r.log, s.driver, s.compiler, s.kernel_hash,
  s.key
FROM search_details s CROSS JOIN measurements r ON r.search_id = s.id CROSS JOIN configs c ON c.id = r.config_id
WHERE s.latest_kernel AND s.newest;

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
