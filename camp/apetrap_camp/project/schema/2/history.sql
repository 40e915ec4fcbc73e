-- One history of all changes. A change is rows that refer to an action, and undoing it only sets
-- actions.is_undone, which is derived from the next two columns.
ALTER TABLE actions ADD revision INTEGER NOT NULL DEFAULT 0;  -- undos and redos; odd while undone
ALTER TABLE actions ADD reverts TEXT;  -- the uid of an earlier action that this one cancels
ALTER TABLE actions ADD is_redoable INTEGER NOT NULL DEFAULT 0;  -- undone since the last action
UPDATE actions SET revision = is_undone;
CREATE INDEX actions_by_time ON actions (at_s);
CREATE INDEX redoable_actions ON actions (id) WHERE is_redoable;

-- The columns of individuals cache the latest value of each field.
CREATE TABLE individual_edits (
    individual INTEGER NOT NULL REFERENCES individuals,
    action INTEGER REFERENCES actions,  -- NULL for the initial value
    field TEXT NOT NULL,  -- name, sex, birth_year, mother or note
    value,
    mother INTEGER REFERENCES individuals  -- holds the value of that field
);
CREATE UNIQUE INDEX edits_by_individual
    ON individual_edits (individual, field, coalesce(action, 0));
INSERT INTO individual_edits (individual, field, value, mother)
SELECT id, 'name', name, NULL FROM individuals
UNION ALL SELECT id, 'sex', sex, NULL FROM individuals WHERE sex IS NOT NULL
UNION ALL SELECT id, 'birth_year', birth_year, NULL FROM individuals WHERE birth_year IS NOT NULL
UNION ALL SELECT id, 'mother', NULL, mother FROM individuals WHERE mother IS NOT NULL;
ALTER TABLE individuals ADD note TEXT;
ALTER TABLE individuals ADD is_listed INTEGER NOT NULL DEFAULT 1;  -- 0 if nothing refers to it

-- A track that a reviewer left out when naming a selection.
CREATE TABLE exclusions (
    track INTEGER NOT NULL REFERENCES tracks,
    action INTEGER NOT NULL REFERENCES actions,
    individual INTEGER REFERENCES individuals,  -- NULL if the selection was not given a name
    PRIMARY KEY (track, action)
);
CREATE INDEX exclusions_by_action ON exclusions (action);

CREATE TABLE track_notes (
    track INTEGER NOT NULL REFERENCES tracks,
    action INTEGER NOT NULL REFERENCES actions,
    text TEXT NOT NULL,
    PRIMARY KEY (track, action)
);
CREATE VIEW current_track_notes AS
SELECT track, text, max(at_s) AS at_s FROM track_notes JOIN actions ON actions.id = action
WHERE NOT is_undone GROUP BY track HAVING text != '';

-- What the machine missed in the event of a track. Events are derived, so they have no id.
CREATE TABLE event_additions (
    action INTEGER PRIMARY KEY REFERENCES actions,
    track INTEGER NOT NULL REFERENCES tracks,
    individual INTEGER REFERENCES individuals,
    party_size INTEGER
);
CREATE VIEW current_additions AS
SELECT action, actions.uid, track, root AS individual, party_size FROM event_additions
JOIN actions ON actions.id = action LEFT JOIN individuals ON individuals.id = individual
WHERE NOT is_undone;

CREATE TABLE deployment_changes (
    action INTEGER PRIMARY KEY REFERENCES actions,
    removed TEXT NOT NULL,  -- JSON: deployments
    added TEXT NOT NULL
);

ALTER TABLE results ADD candidate_ids TEXT NOT NULL DEFAULT '[]';  -- JSON: parallel to candidates
-- Derived: the best candidate of an unreviewed track that no reviewer has excluded.
ALTER TABLE tracks ADD proposal INTEGER REFERENCES individuals;
ALTER TABLE tracks ADD proposal_score REAL;
CREATE INDEX tracks_by_proposal ON tracks (proposal, proposal_score) WHERE proposal IS NOT NULL;
CREATE INDEX tracks_by_time ON tracks (time_s);

UPDATE results SET candidate_ids = (
    SELECT json_group_array(coalesce(
        (SELECT individual FROM names WHERE names.key = lower(value ->> 'individual')),
        (SELECT id FROM individuals WHERE name = value ->> 'individual')))
    FROM json_each(candidates));
UPDATE tracks SET (proposal, proposal_score) = (
    SELECT root, results.confidence FROM whole_tracks track JOIN results ON results.id = result
    JOIN individuals ON individuals.id = candidate_ids ->> 0 WHERE track.id = tracks.id)
WHERE status = 'unreviewed' AND NOT is_person AND confidence >= 0.1;
UPDATE tracks SET status = 'confirmed' WHERE status = 'corrected' AND id IN (
    SELECT track.id FROM whole_tracks track JOIN results ON results.id = result WHERE name = '');
