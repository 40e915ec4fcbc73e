-- Data from the cards. Rows are added and completed, but a result is never modified.

CREATE TABLE cards (
    id INTEGER PRIMARY KEY,
    uid TEXT NOT NULL,  -- not unique: clones of a card share it
    folder TEXT NOT NULL,
    runs TEXT NOT NULL  -- JSON: each run's first boot id and time, by run number; distinguishes clones
);
CREATE TABLE traps (
    id INTEGER PRIMARY KEY,
    card INTEGER NOT NULL REFERENCES cards,
    name TEXT NOT NULL,
    label TEXT NOT NULL UNIQUE COLLATE NOCASE,
    UNIQUE (card, name)
);
-- One boot of a trap, or one clip: a period with one clock.
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY,
    trap INTEGER NOT NULL REFERENCES traps,
    key TEXT NOT NULL,  -- the boot's id, or the clip's
    clip TEXT,  -- its path; NULL for a boot
    zero_s REAL,  -- the clock's value at its start, in seconds since 1970
    is_local INTEGER NOT NULL,  -- the clock has no time zone
    origin TEXT NOT NULL,
    read_at_s REAL NOT NULL,  -- when the clock was read, in seconds into the recording
    UNIQUE (key, trap)
);
-- One run of the daemon, or one reading of a clip.
CREATE TABLE logs (
    recording INTEGER NOT NULL REFERENCES recordings,
    key TEXT NOT NULL,
    entries INTEGER NOT NULL,
    spells TEXT NOT NULL,  -- JSON: start, end and state, in seconds into the recording
    afterwards TEXT NOT NULL,  -- the state until the next run
    dropped_unknown INTEGER NOT NULL,
    dropped_other INTEGER NOT NULL,  -- faces dropped for low quality, or because the card was full or failed
    failure TEXT,
    PRIMARY KEY (recording, key)
);
CREATE TABLE tracks (
    id INTEGER PRIMARY KEY,
    uid TEXT NOT NULL UNIQUE,
    recording INTEGER NOT NULL REFERENCES recordings,
    source_id TEXT NOT NULL,
    start_s REAL NOT NULL,  -- within the source
    end_s REAL NOT NULL,
    offset_s REAL NOT NULL,  -- within the recording
    raw_s REAL,  -- the trap's wall clock at the track's start
    frames INTEGER NOT NULL,
    party_size INTEGER NOT NULL,
    likeness_group INTEGER,  -- the cluster of an unknown track
    -- The remaining columns are derived from the other tables, and cached here.
    individual INTEGER REFERENCES individuals,
    confidence REAL,
    status TEXT NOT NULL DEFAULT 'unreviewed',
    doubt REAL,  -- the review priority, whose range selects the queue: see queues.py
    is_person INTEGER NOT NULL DEFAULT 0,
    trap INTEGER REFERENCES traps,
    time_s REAL,  -- UTC, or a camera's own time where utc_offset_s is NULL
    utc_offset_s INTEGER,
    deployment INTEGER
);
CREATE INDEX tracks_by_source ON tracks (source_id, start_s);
CREATE INDEX tracks_by_individual ON tracks (individual, time_s, status, is_person);
CREATE INDEX tracks_by_trap ON tracks (trap, deployment);
CREATE INDEX tracks_by_doubt ON tracks (doubt) WHERE doubt IS NOT NULL;
CREATE INDEX tracks_by_group ON tracks (likeness_group, individual, status, is_person)
    WHERE likeness_group IS NOT NULL;
-- Every synced version of a track's file. The largest has the most images.
CREATE TABLE files (
    id INTEGER PRIMARY KEY,
    track INTEGER NOT NULL REFERENCES tracks,
    sha256 BLOB NOT NULL UNIQUE,
    pack TEXT NOT NULL,
    start INTEGER NOT NULL,
    size INTEGER NOT NULL,
    crop_start INTEGER NOT NULL,  -- of the best crop's JPEG
    crop_size INTEGER NOT NULL,
    picture_start INTEGER NOT NULL,  -- of the JPEG that exports show
    picture_size INTEGER NOT NULL,
    box TEXT NOT NULL  -- JSON: the face box, as fractions of that image
);
CREATE INDEX files_by_track ON files (track, size);
CREATE TABLE results (
    id INTEGER PRIMARY KEY,
    track INTEGER NOT NULL REFERENCES tracks,
    origin TEXT NOT NULL,  -- card or camp
    bundle_id TEXT NOT NULL,
    name TEXT NOT NULL,  -- empty for unknown
    confidence REAL NOT NULL,
    candidates TEXT NOT NULL,  -- JSON
    individual INTEGER REFERENCES individuals,
    UNIQUE (track, origin, bundle_id, name, confidence)
);
CREATE TABLE vectors (
    track INTEGER PRIMARY KEY REFERENCES tracks,
    embedder_id TEXT NOT NULL,
    mean_float16 BLOB NOT NULL
);

-- Data entered by users.

CREATE TABLE individuals (
    id INTEGER PRIMARY KEY,
    uid TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    is_enrolled INTEGER NOT NULL,  -- it is in a bundle
    sex TEXT,
    birth_year INTEGER,
    mother INTEGER REFERENCES individuals,
    root INTEGER REFERENCES individuals  -- itself, or the individual that it is merged into
);
-- Every name that an individual has had, as older bundles still use them.
CREATE TABLE names (key TEXT PRIMARY KEY, individual INTEGER NOT NULL REFERENCES individuals);
CREATE TABLE gallery (
    id INTEGER PRIMARY KEY,
    individual INTEGER NOT NULL REFERENCES individuals,
    jpeg BLOB NOT NULL
);
CREATE INDEX gallery_by_individual ON gallery (individual);
CREATE TABLE deployments (
    id INTEGER PRIMARY KEY,
    trap TEXT NOT NULL,
    place TEXT NOT NULL,
    latitude REAL NOT NULL,
    longitude REAL NOT NULL,
    start TEXT NOT NULL,  -- in the site's time
    "end" TEXT,
    time_zone TEXT NOT NULL,
    camera_time_zone TEXT
);
-- One user action. Undo sets is_undone; rows are never deleted.
CREATE TABLE actions (
    id INTEGER PRIMARY KEY,
    uid TEXT NOT NULL UNIQUE,
    at_s REAL NOT NULL,
    kind TEXT NOT NULL,  -- review, clock, or theirs for another project's
    summary TEXT NOT NULL,
    is_undone INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE reviews (
    track INTEGER NOT NULL REFERENCES tracks,
    action INTEGER NOT NULL REFERENCES actions,
    verdict TEXT NOT NULL,  -- named, rejected, not_an_ape; or person, no_person
    individual INTEGER REFERENCES individuals,
    replaces TEXT NOT NULL,  -- JSON: the uids of the actions that this review supersedes
    PRIMARY KEY (track, action)
);
CREATE INDEX reviews_by_action ON reviews (action);
CREATE TABLE merges (
    action INTEGER PRIMARY KEY REFERENCES actions,
    individual INTEGER NOT NULL REFERENCES individuals,
    target INTEGER NOT NULL REFERENCES individuals
);
CREATE TABLE corrections (
    recording INTEGER NOT NULL REFERENCES recordings,
    action INTEGER NOT NULL REFERENCES actions,
    zero_s REAL,  -- NULL restores the raw clock
    PRIMARY KEY (recording, action)
);

CREATE VIEW clocks AS
SELECT recordings.*,
    (SELECT zero_s FROM corrections WHERE recording = recordings.id ORDER BY action DESC LIMIT 1)
    AS corrected_s
FROM recordings;

-- A card's "unknown" may be an older copy, so any other result takes precedence.
CREATE VIEW whole_tracks AS
SELECT tracks.*,
    (SELECT id FROM files WHERE track = tracks.id ORDER BY size DESC LIMIT 1) AS file,
    (SELECT id FROM results WHERE track = tracks.id
        ORDER BY origin = 'camp' OR name != '' DESC, id DESC LIMIT 1) AS result
FROM tracks;
