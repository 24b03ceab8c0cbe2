-- Tables that a store of version 1 may lack.

CREATE TABLE IF NOT EXISTS identities (
    source      TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    ends        TEXT NOT NULL, -- digests of parts of the file
    middle      TEXT NOT NULL,
    settings    TEXT NOT NULL, -- a digest in `settings`
    PRIMARY KEY (source, fingerprint)
);

CREATE TABLE IF NOT EXISTS settings (
    digest TEXT PRIMARY KEY,
    rules  TEXT NOT NULL -- JSON: for each line, zone and alert, the keys that it was counted with
);

CREATE TABLE IF NOT EXISTS unsent (
    number    INTEGER PRIMARY KEY,
    service   TEXT NOT NULL,   -- mqtt or webhook
    message   TEXT NOT NULL,   -- JSON
    time_ms   INTEGER,         -- a camera's, which replaces the message's own
    is_steady INTEGER NOT NULL -- whether a step of the clock still moves it
);

-- One row, of the run that wrote last.
CREATE TABLE IF NOT EXISTS clock (
    run           TEXT NOT NULL,
    boot          TEXT NOT NULL,    -- Linux's id of that boot
    boot_ms       INTEGER NOT NULL, -- when that was, by the clock that dated the rows after these
    events_after  INTEGER NOT NULL,
    watched_after INTEGER NOT NULL
);

-- The address that each camera had last.
CREATE TABLE IF NOT EXISTS addresses (
    source TEXT PRIMARY KEY,
    digest TEXT NOT NULL -- of the address without its secrets
);

-- The keys with which each camera was counted, from a time until its next row.
CREATE TABLE IF NOT EXISTS camera_settings (
    source   TEXT NOT NULL,
    since_ms INTEGER NOT NULL,
    settings TEXT NOT NULL -- a digest in `settings`
);
