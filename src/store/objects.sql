-- What version 2 adds.

ALTER TABLE watched ADD has_objects INTEGER NOT NULL DEFAULT 0;
ALTER TABLE recordings ADD path TEXT; -- where `file` really was
ALTER TABLE recordings ADD fps REAL;  -- as it was given
ALTER TABLE recordings ADD is_blurred INTEGER NOT NULL DEFAULT 0; -- its run had `blur`
ALTER TABLE clock ADD objects_after INTEGER NOT NULL DEFAULT 0;

CREATE TABLE objects (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    source     TEXT NOT NULL,
    class      TEXT NOT NULL,
    first_ms   INTEGER NOT NULL,
    last_ms    INTEGER NOT NULL,
    file       TEXT,             -- where it begins
    offset_ms  INTEGER,
    attributes TEXT,             -- JSON, as in results
    holds      TEXT,             -- JSON: the best score of each class that was found in it
    is_well_seen INTEGER NOT NULL, -- enough to say what it does not hold
    track      INTEGER,
    same_as    INTEGER,          -- the first object that `reid` takes for the same one
    class_id   INTEGER NOT NULL,
    votes      TEXT,             -- JSON, if it was found as several: [class, class_id, detections]
    detections INTEGER NOT NULL,
    score      REAL NOT NULL,
    certainty  INTEGER NOT NULL, -- 0: confirmed; 1: counts if it crosses; 2: counts anyway
    width      INTEGER NOT NULL, -- of the frame
    height     INTEGER NOT NULL,
    step_ms    INTEGER,          -- between the frames that the model saw; NULL in a photo
    open_as    INTEGER,          -- while it is being followed, the run's key for it
    has_pieces INTEGER NOT NULL,
    path       BLOB NOT NULL     -- what follows its pieces
);
CREATE INDEX objects_by_time ON objects (source, first_ms);
CREATE INDEX objects_by_start ON objects (first_ms);
CREATE INDEX objects_by_class ON objects (class, first_ms);
CREATE INDEX long_objects ON objects (source, last_ms, first_ms) WHERE last_ms - first_ms > 60000;
CREATE INDEX open_objects ON objects (source, open_as) WHERE open_as IS NOT NULL;
CREATE INDEX objects_in_photos ON objects (source, file) WHERE step_ms IS NULL;

-- Those that each source's objects have had.
CREATE TABLE classes (
    source TEXT NOT NULL,
    class  TEXT NOT NULL,
    PRIMARY KEY (source, class)
) WITHOUT ROWID;

-- The same for the names in their `attributes`.
CREATE TABLE attributes (
    source TEXT NOT NULL,
    name   TEXT NOT NULL,
    PRIMARY KEY (source, name)
) WITHOUT ROWID;

-- What the objects that began in each batch of 2^22 ms did at their source's last lines and zones.
CREATE TABLE summaries (
    source   TEXT NOT NULL,
    batch    INTEGER NOT NULL,
    stamp    INTEGER NOT NULL,           -- another after each change of those objects
    from_ms  INTEGER NOT NULL DEFAULT 0, -- the part of `watched` that it depends on
    to_ms    INTEGER NOT NULL DEFAULT 0,
    digest   TEXT,                       -- of that part and the rules
    outcomes BLOB,
    PRIMARY KEY (source, batch)
);

-- The earlier parts of long paths, in the order of their rows.
CREATE TABLE pieces (
    object INTEGER NOT NULL,
    path   BLOB NOT NULL
);
CREATE INDEX pieces_by_object ON pieces (object);

-- Each object's thumbnail. A better one gets a new id, so ids only rise.
CREATE TABLE views (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    object     INTEGER NOT NULL UNIQUE,
    time_ms    INTEGER NOT NULL,
    file       TEXT,
    offset_ms  INTEGER,
    x1         REAL NOT NULL,    -- in the frame's pixels
    y1         REAL NOT NULL,
    x2         REAL NOT NULL,
    y2         REAL NOT NULL,
    quality    REAL NOT NULL,
    is_blurred INTEGER NOT NULL, -- the run had `blur`
    made_ms    INTEGER NOT NULL, -- from when `keep_days` counts
    jpeg       BLOB NOT NULL
);
CREATE INDEX views_by_age ON views (made_ms);

-- What the search model and `reid`'s made of each view, and which models those are.
CREATE TABLE vectors (view INTEGER PRIMARY KEY, vector BLOB NOT NULL);
CREATE TABLE appearances (view INTEGER PRIMARY KEY, vector BLOB NOT NULL);
CREATE TABLE embedders (kind TEXT PRIMARY KEY, model TEXT NOT NULL, fingerprint TEXT NOT NULL);

-- A picture of what each source shows with nobody in it, for each day in UTC.
CREATE TABLE scenes (
    source     TEXT NOT NULL,
    day        INTEGER NOT NULL, -- since 1970
    time_ms    INTEGER NOT NULL,
    frames     INTEGER NOT NULL, -- how many it is made of
    brightness INTEGER NOT NULL,
    is_blurred INTEGER NOT NULL,
    made_ms    INTEGER NOT NULL,
    jpeg       BLOB NOT NULL,
    PRIMARY KEY (source, day)
);

-- The videos that `save` wrote: a row for the start of each, and for each jump in its time.
CREATE TABLE saved (
    source     TEXT NOT NULL,
    start_ms   INTEGER NOT NULL,
    path       TEXT NOT NULL,    -- absolute
    inode      INTEGER NOT NULL, -- finds it again once a later run has given it a number
    offset_ms  INTEGER NOT NULL, -- where in the video `start_ms` is
    is_steady  INTEGER NOT NULL, -- whether a step of the clock still moves it
    is_blurred INTEGER NOT NULL  -- its run had `blur`
);
CREATE INDEX saved_by_time ON saved (source, start_ms);
CREATE INDEX saved_by_inode ON saved (inode);

-- The last few states of each source's tracker, from which `resume` tracks again.
CREATE TABLE checkpoints (
    source    TEXT NOT NULL,
    recording TEXT NOT NULL, -- a fingerprint
    time_ms   INTEGER NOT NULL,
    state     BLOB NOT NULL
);
CREATE INDEX checkpoints_by_source ON checkpoints (source);

CREATE TRIGGER object_added AFTER INSERT ON objects BEGIN
    UPDATE summaries SET stamp = random(), digest = NULL, outcomes = NULL
    WHERE source = new.source AND batch = new.first_ms >> 22;
    INSERT INTO summaries (source, batch, stamp)
    SELECT new.source, new.first_ms >> 22, random() WHERE changes() = 0;
END;
CREATE TRIGGER object_moved AFTER UPDATE OF source, first_ms ON objects BEGIN
    UPDATE summaries SET stamp = random(), digest = NULL, outcomes = NULL
    WHERE source = new.source AND batch = new.first_ms >> 22;
    INSERT INTO summaries (source, batch, stamp)
    SELECT new.source, new.first_ms >> 22, random() WHERE changes() = 0;
END;
CREATE TRIGGER object_changed AFTER UPDATE ON objects BEGIN
    UPDATE summaries SET stamp = random(), digest = NULL, outcomes = NULL
    WHERE source = old.source AND batch = old.first_ms >> 22;
END;
CREATE TRIGGER object_deleted AFTER DELETE ON objects BEGIN
    UPDATE summaries SET stamp = random(), digest = NULL, outcomes = NULL
    WHERE source = old.source AND batch = old.first_ms >> 22;
    DELETE FROM pieces WHERE object = old.number;
    DELETE FROM views WHERE object = old.number;
END;
CREATE TRIGGER view_deleted AFTER DELETE ON views BEGIN
    DELETE FROM vectors WHERE view = old.id;
    DELETE FROM appearances WHERE view = old.id;
END;
