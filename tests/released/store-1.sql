PRAGMA application_id = 1179666768;
PRAGMA user_version = 1;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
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
INSERT INTO events VALUES(1798287000100,'street','mat','enter','in','car',1,NULL,NULL,'{"colour":{"label":"red","score":0.9}}',NULL,NULL,NULL,'street.jsonl',100);
INSERT INTO events VALUES(1798287000100,'street','entered','alert',NULL,'car',1,NULL,NULL,'{"colour":{"label":"red","score":0.9}}',NULL,NULL,NULL,'street.jsonl',100);
INSERT INTO events VALUES(1798287001600,'street','door','cross','out','car',1,NULL,NULL,'{"colour":{"label":"red","score":0.9}}',NULL,NULL,NULL,'street.jsonl',1600);
INSERT INTO events VALUES(1798287062864,'shop','mat','enter','in','person',1,NULL,NULL,NULL,NULL,NULL,'cba7206e-1',NULL,NULL);
INSERT INTO events VALUES(1798287062864,'shop','entered','alert',NULL,'person',1,NULL,NULL,NULL,NULL,NULL,'cba7206e-2',NULL,NULL);
CREATE TABLE watched (
    source    TEXT NOT NULL,
    start_ms  INTEGER NOT NULL,
    end_ms    INTEGER NOT NULL,
    names     TEXT NOT NULL,  -- JSON: the lines and zones in force
    recording TEXT            -- a fingerprint
);
INSERT INTO watched VALUES('street',1798287000000,1798287003000,'["door","mat"]','ffa6aa7e8859287a');
INSERT INTO watched VALUES('shop',1798287062763,1798287062865,'["door","mat"]',NULL);
CREATE TABLE recordings (
    source      TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    file        TEXT NOT NULL,
    bytes       INTEGER NOT NULL,
    start_ms    INTEGER NOT NULL,
    length_ms   INTEGER,      -- once it has been played to its end
    PRIMARY KEY (source, fingerprint)
);
INSERT INTO recordings VALUES('street','ffa6aa7e8859287a','street.jsonl',7568,1798287000000,3000);
CREATE TABLE directions (
    source   TEXT NOT NULL,
    name     TEXT NOT NULL,
    in_name  TEXT NOT NULL,
    out_name TEXT NOT NULL,
    PRIMARY KEY (source, name)
);
INSERT INTO directions VALUES('street','door','west','east');
INSERT INTO directions VALUES('shop','door','west','east');
CREATE TABLE totals (
    source   TEXT NOT NULL,
    name     TEXT NOT NULL,
    class    TEXT NOT NULL,
    inward   INTEGER NOT NULL DEFAULT 0,
    outward  INTEGER NOT NULL DEFAULT 0,
    dwell_ms REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (source, name, class)
);
INSERT INTO totals VALUES('street','mat','car',1,0,0.0);
INSERT INTO totals VALUES('street','door','car',0,1,0.0);
INSERT INTO totals VALUES('shop','mat','person',1,0,0.0);
CREATE TABLE stays (
    source   TEXT NOT NULL,
    name     TEXT NOT NULL,
    track    INTEGER NOT NULL,
    class    TEXT NOT NULL,
    since_ms INTEGER NOT NULL,
    id       TEXT,
    PRIMARY KEY (source, name, track)
);
INSERT INTO stays VALUES('shop','mat',1,'person',1798287062864,'cba7206e-1');
CREATE INDEX events_by_time ON events (time_ms);
CREATE INDEX alerts_by_time ON events (time_ms) WHERE type = 'alert';
CREATE INDEX watched_by_end ON watched (source, end_ms);
COMMIT;
