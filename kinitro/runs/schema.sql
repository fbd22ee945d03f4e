CREATE TABLE run (
    plan TEXT NOT NULL,            -- JSON
    seed TEXT NOT NULL,            -- decimal; secret until the operator discloses it
    seed_sha256 TEXT NOT NULL,
    kinitro_version TEXT NOT NULL,
    created TEXT NOT NULL          -- ISO 8601, UTC
);

CREATE TABLE episodes (
    position INTEGER PRIMARY KEY,  -- in plan order
    entrant TEXT NOT NULL,
    env_id TEXT NOT NULL,
    episode INTEGER NOT NULL,
    seed INTEGER NOT NULL,
    score REAL NOT NULL,
    success INTEGER NOT NULL,
    fault TEXT,                    -- environment and platform mean "not scored"
    error TEXT,
    timesteps INTEGER NOT NULL,
    total_reward REAL NOT NULL,
    trajectory_sha256 TEXT,
    time_taken REAL NOT NULL,
    details TEXT NOT NULL          -- JSON: the rest of the result's "extra"
);

-- Apart from the episodes, so that a summary never reads them.
CREATE TABLE actions (
    position INTEGER PRIMARY KEY,
    actions BLOB NOT NULL          -- a JSON list, compressed with zlib
);

-- The content of options that name a file. A folder is a zip. An export adds policy mappings.
CREATE TABLE files (
    sha256 TEXT PRIMARY KEY,
    content BLOB NOT NULL
);

-- Every attempt that ended in an environment or platform fault, and each policy fault that
-- --retry-faults played again.
CREATE TABLE failed_attempts (
    id INTEGER PRIMARY KEY,
    position INTEGER NOT NULL,
    fault TEXT NOT NULL,
    result BLOB NOT NULL           -- JSON with the actions, compressed with zlib
);

CREATE INDEX failed_attempts_by_position ON failed_attempts (position);
