-- Format version 1; docs/database.md describes it. A released migration never changes: add the next number.
-- Times of day are microseconds since 1970.

CREATE TABLE devices (
  model TEXT PRIMARY KEY,
  name TEXT NOT NULL,
  backend TEXT NOT NULL,
  arch TEXT NOT NULL,
  sm_count INTEGER NOT NULL,
  cache_bytes INTEGER NOT NULL,
  memory_bytes INTEGER NOT NULL,
  memory_gbps REAL NOT NULL,
  used_at INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE provenances (
  id INTEGER PRIMARY KEY,
  model TEXT NOT NULL REFERENCES devices,
  family TEXT NOT NULL,
  kernel_hash TEXT NOT NULL,
  driver TEXT NOT NULL,
  compiler TEXT NOT NULL,
  used_at INTEGER NOT NULL,
  UNIQUE (model, family, kernel_hash, driver, compiler)
);

-- One problem under one provenance.
CREATE TABLE searches (
  id INTEGER PRIMARY KEY,
  provenance_id INTEGER NOT NULL REFERENCES provenances,
  dtype TEXT NOT NULL,
  m INTEGER NOT NULL,
  n INTEGER NOT NULL,
  k INTEGER NOT NULL,
  groups INTEGER NOT NULL,
  bias INTEGER NOT NULL,
  used_at INTEGER NOT NULL,
  UNIQUE (n, k, m, dtype, groups, bias, provenance_id)
);

CREATE TABLE configs (
  id INTEGER PRIMARY KEY,
  config TEXT NOT NULL UNIQUE
);

-- The key keeps a search's rows side by side, so that reading one touches few pages.
CREATE TABLE measurements (
  search_id INTEGER NOT NULL REFERENCES searches,
  config_id INTEGER NOT NULL REFERENCES configs,
  status TEXT NOT NULL,
  method TEXT NOT NULL,
  time_us REAL NOT NULL,
  spread REAL NOT NULL,
  samples INTEGER NOT NULL,
  measured_at INTEGER NOT NULL,
  log TEXT NOT NULL,
  PRIMARY KEY (search_id, config_id)
) WITHOUT ROWID;

-- The few rows that an export needs, so that it does not have to read past all the others.
CREATE INDEX decisive_measurements ON measurements (search_id, config_id, status, method, time_us, spread, samples)
WHERE method = 'in_turn' OR status != 'ok';

CREATE TABLE verdicts (
  search_id INTEGER PRIMARY KEY REFERENCES searches,
  winner_id INTEGER REFERENCES configs,
  effort TEXT NOT NULL,
  winner_us REAL NOT NULL,
  winner_spread REAL NOT NULL,
  vendor TEXT NOT NULL,
  vendor_us REAL NOT NULL,
  sm_clock_mhz INTEGER NOT NULL,
  memory_clock_mhz INTEGER NOT NULL,
  throttled INTEGER NOT NULL,
  other_processes INTEGER NOT NULL,
  decided_at INTEGER NOT NULL
);

-- A search is current if `latest_kernel` and `newest` both hold. They are derived, and ties are broken by content,
-- so that the order of merges cannot matter.
CREATE VIEW search_details AS
SELECT s.id, s.provenance_id, p.model, d.name AS device, p.family, p.kernel_hash, p.driver, p.compiler,
  s.dtype, s.m, s.n, s.k, s.groups, s.bias, s.used_at,
  p.kernel_hash = (
    SELECT q.kernel_hash FROM provenances q WHERE q.model = p.model AND q.family = p.family
    ORDER BY q.used_at DESC, q.kernel_hash DESC LIMIT 1
  ) AS latest_kernel,
  NOT EXISTS (
    SELECT 1 FROM searches t CROSS JOIN provenances q ON q.id = t.provenance_id
    WHERE (t.n, t.k, t.m, t.dtype, t.groups, t.bias) = (s.n, s.k, s.m, s.dtype, s.groups, s.bias)
      AND (q.model, q.family, q.kernel_hash) = (p.model, p.family, p.kernel_hash)
      AND (t.used_at, q.driver, q.compiler) > (s.used_at, p.driver, p.compiler)
  ) AS newest
FROM searches s CROSS JOIN provenances p ON p.id = s.provenance_id CROSS JOIN devices d ON d.model = p.model;

-- A verdict is void once its winner has failed.
CREATE VIEW standing_verdicts AS
SELECT v.*, (SELECT config FROM configs WHERE id = v.winner_id) AS winner
FROM verdicts v
WHERE v.winner_id IS NULL
  OR (SELECT status FROM measurements WHERE search_id = v.search_id AND config_id = v.winner_id) = 'ok';

CREATE VIEW results AS
SELECT s.device, s.family, s.m, s.n, s.k, c.config, r.status,
  CASE r.status WHEN 'ok' THEN r.time_us END AS time_us,
  s.dtype, s.bias, s.groups, s.model, r.method, r.spread, r.samples, r.log, s.driver, s.compiler, s.kernel_hash
FROM search_details s CROSS JOIN measurements r ON r.search_id = s.id CROSS JOIN configs c ON c.id = r.config_id
WHERE s.latest_kernel AND s.newest;
