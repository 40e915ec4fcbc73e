-- A trap's name on one card. Several cards belong to one trap if it used them in turn.
CREATE TABLE card_traps (
    id INTEGER PRIMARY KEY,
    card INTEGER NOT NULL REFERENCES cards,
    name TEXT NOT NULL,
    namesake INTEGER REFERENCES traps ON DELETE SET NULL,  -- an earlier trap that it may continue
    trap INTEGER NOT NULL REFERENCES traps ON DELETE CASCADE,  -- the namesake, or its own trap
    UNIQUE (card, name)
);
INSERT INTO card_traps (id, card, name, trap) SELECT id, card, name, id FROM traps;

ALTER TABLE recordings ADD card_trap INTEGER REFERENCES card_traps;
ALTER TABLE recordings ADD kind TEXT NOT NULL DEFAULT 'boot';  -- boot, clip or burst
ALTER TABLE recordings ADD duration_s REAL NOT NULL DEFAULT 0;  -- 0 for a boot
ALTER TABLE recordings ADD event_id TEXT;  -- equal for consecutive sources of one camera
ALTER TABLE recordings ADD reset_id TEXT;  -- equal for the sources after one reset of the clock
ALTER TABLE recordings ADD camera TEXT;  -- make, model and serial number
ALTER TABLE recordings ADD source_crc INTEGER;  -- of the card's source record at the last sync
-- The remaining columns are derived from the other tables, and cached here.
ALTER TABLE recordings ADD corrected_s REAL;  -- replaces zero_s
ALTER TABLE recordings ADD rate REAL NOT NULL DEFAULT 1;  -- true seconds per second of the clock
ALTER TABLE recordings ADD is_disputed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE recordings ADD time_s REAL;  -- these three as in tracks
ALTER TABLE recordings ADD utc_offset_s INTEGER;
ALTER TABLE recordings ADD deployment INTEGER;
UPDATE recordings SET card_trap = trap, kind = iif(clip IS NULL, 'boot', 'clip');
CREATE INDEX recordings_by_trap ON recordings (trap);

DROP VIEW clocks;
CREATE VIEW clocks AS
SELECT id, trap, key, clip, zero_s, is_local, origin, read_at_s, corrected_s, rate, is_disputed,
    reset_id
FROM recordings;

-- The parameters of an action that has rows in corrections.
CREATE TABLE clock_actions (
    action INTEGER PRIMARY KEY REFERENCES actions,
    replaces TEXT NOT NULL,  -- JSON: the uids of the actions that it supersedes
    is_specific INTEGER NOT NULL,  -- it selected clips or a boot, and so outranks a whole trap's
    shift_s REAL,  -- at the raw time reference_s; NULL restores the raw clock
    reference_s REAL NOT NULL DEFAULT 0,
    drift REAL NOT NULL DEFAULT 0,  -- the change of the shift per second
    from_s REAL,  -- the raw times to which it extends in later syncs; NULL for none
    until_s REAL
);
CREATE INDEX corrections_by_action ON corrections (action);
-- In version 1, the latest correction of a recording was in force.
INSERT INTO clock_actions (action, replaces, is_specific, shift_s)
SELECT action,
    (SELECT json_group_array(DISTINCT uid) FROM corrections own
        JOIN corrections earlier ON earlier.recording = own.recording
        JOIN actions ON actions.id = earlier.action
        WHERE own.action = corrections.action AND earlier.action < own.action),
    count(*) = 1, avg(corrections.zero_s - recordings.zero_s)
FROM corrections JOIN recordings ON recordings.id = recording GROUP BY action;

-- The outcome of each file that `apetrap run` was given: see storage/record.py's FileRecord.
CREATE TABLE file_records (
    id INTEGER PRIMARY KEY,
    card INTEGER NOT NULL REFERENCES cards,
    recording INTEGER REFERENCES recordings,
    trap_name TEXT,
    path TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    kind TEXT,
    content_id TEXT NOT NULL,
    offset_s REAL NOT NULL DEFAULT 0,
    duration_s REAL NOT NULL DEFAULT 0,
    frame_rate_hz REAL,
    is_blank INTEGER NOT NULL,
    track_uids TEXT NOT NULL  -- JSON
);
CREATE INDEX file_records_by_recording ON file_records (recording, card);
INSERT INTO file_records (card, recording, path, status, reason, kind, content_id, is_blank, track_uids)
SELECT card, recordings.id, clip, iif(failure IS NULL, 'processed', 'failed'), failure, 'video',
    recordings.key, failure IS NULL AND uids IS NULL AND dropped_unknown + dropped_other = 0,
    coalesce(uids, '[]')
FROM recordings JOIN traps ON traps.id = trap JOIN logs ON logs.recording = recordings.id
LEFT JOIN (SELECT recording, json_group_array(uid) AS uids FROM tracks GROUP BY recording) tracked
    ON tracked.recording = recordings.id
WHERE clip IS NOT NULL;

CREATE VIEW source_files AS
SELECT file.id, traps.id AS trap, coalesce(label, trap_name) AS trap_label, recording, path, status,
    reason, file.kind, content_id, file.duration_s, frame_rate_hz, is_blank, track_uids,
    time_s + rate * offset_s AS time_s, utc_offset_s, deployment
FROM file_records file LEFT JOIN recordings ON recordings.id = recording
LEFT JOIN card_traps ON card_traps.card = file.card AND card_traps.name = trap_name
LEFT JOIN traps ON traps.id = coalesce(recordings.trap, card_traps.trap);

ALTER TABLE deployments ADD camera_follows_dst INTEGER NOT NULL DEFAULT 0;
ALTER TABLE deployments ADD session TEXT;
ALTER TABLE deployments ADD outages TEXT;  -- see deployments.py
