-- Times are milliseconds since 1970 in UTC. SQLite 3.8 can read all of this.

CREATE TABLE events (
    time_ms    INTEGER NOT NULL,
    source     TEXT NOT NULL,
    name       TEXT NOT NULL,
    type       TEXT NOT NULL, -- cross, enter, exit or alert
    direction  TEXT,          -- in or out
    class      TEXT NOT NULL,
    track      INTEGER,
    dwell_ms   REAL,
    speed_kmh  REAL,
    attributes TEXT,          -- JSON, as in results
    snapshot   TEXT,
    clip       TEXT,
    id         TEXT,
    file       TEXT,
    offset_ms  INTEGER        -- from the start of the file
);
CREATE INDEX events_by_time ON events (time_ms);
CREATE INDEX alerts_by_time ON events (time_ms) WHERE type = 'alert';

CREATE TABLE watched (
    source    TEXT NOT NULL,
    start_ms  INTEGER NOT NULL,
    end_ms    INTEGER NOT NULL,
    names     TEXT NOT NULL,  -- JSON: the lines and zones in force
    recording TEXT            -- a fingerprint
);
CREATE INDEX watched_by_end ON watched (source, end_ms);

CREATE TABLE recordings (
    source      TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    file        TEXT NOT NULL,
    bytes       INTEGER NOT NULL,
    start_ms    INTEGER NOT NULL,
    length_ms   INTEGER,      -- once it has been played to its end
    PRIMARY KEY (source, fingerprint)
);

CREATE TABLE directions (
    source   TEXT NOT NULL,
    name     TEXT NOT NULL,
    in_name  TEXT NOT NULL,
    out_name TEXT NOT NULL,
    PRIMARY KEY (source, name)
);

CREATE TABLE totals (
    source   TEXT NOT NULL,
    name     TEXT NOT NULL,
    class    TEXT NOT NULL,
    inward   INTEGER NOT NULL DEFAULT 0,
    outward  INTEGER NOT NULL DEFAULT 0,
    dwell_ms REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (source, name, class)
);

CREATE TABLE stays (
    source   TEXT NOT NULL,
    name     TEXT NOT NULL,
    track    INTEGER NOT NULL,
    class    TEXT NOT NULL,
    since_ms INTEGER NOT NULL,
    id       TEXT,
    PRIMARY KEY (source, name, track)
);
