-- Individuals are identified by id, and names are labels.

-- The ids of an individual besides individuals.uid. Version 1 had none, so there an individual is
-- known as BUNDLE_ID:NAME.
CREATE TABLE aliases (uid TEXT PRIMARY KEY, individual INTEGER NOT NULL REFERENCES individuals);
CREATE INDEX aliases_by_individual ON aliases (individual);
INSERT OR IGNORE INTO aliases
SELECT bundle_id || ':' || name, individual FROM results WHERE individual IS NOT NULL
UNION ALL SELECT bundle_id || ':' || (value ->> 'individual'), candidate_ids ->> key
FROM results, json_each(candidates);

-- The names under which bundles, cards and other projects know an individual.
CREATE TABLE labels (
    key TEXT NOT NULL,
    individual INTEGER NOT NULL REFERENCES individuals,
    PRIMARY KEY (key, individual)
);
INSERT INTO labels SELECT key, individual FROM names;
DROP TABLE names;

-- An individual that arrived with a new id, under a name that `other` had already.
CREATE TABLE namesakes (
    individual INTEGER NOT NULL REFERENCES individuals,
    other INTEGER NOT NULL REFERENCES individuals,
    similarity REAL  -- of their faces; NULL until both have one
);
CREATE UNIQUE INDEX namesake_pairs ON namesakes (min(individual, other), max(individual, other));
-- A reviewer's answer that two individuals are different apes.
CREATE TABLE distinctions (
    action INTEGER PRIMARY KEY REFERENCES actions,
    individual INTEGER NOT NULL REFERENCES individuals,
    other INTEGER NOT NULL REFERENCES individuals
);

-- Naming at camp.

CREATE TABLE bundles (
    uid TEXT PRIMARY KEY,
    embedder_id TEXT NOT NULL,
    position INTEGER NOT NULL,  -- in order of import; 0 if it came with another project
    min_confidence REAL  -- from `reidentify --config`
);
-- The latest bundle's network, unless it is the shipped one.
CREATE TABLE embedders (id TEXT PRIMARY KEY, model BLOB NOT NULL);

-- Version 1 kept six faces of each individual for display. Their new columns are NULL.
ALTER TABLE gallery ADD digest BLOB;  -- of the JPEG
ALTER TABLE gallery ADD landmarks TEXT;  -- JSON
ALTER TABLE gallery ADD encounter TEXT;
ALTER TABLE gallery ADD has_encounter INTEGER;  -- the user gave it; if not, each photo has its own
ALTER TABLE gallery ADD track_uid TEXT;  -- the reviewed track that the face came from
ALTER TABLE gallery ADD embedder_id TEXT;
ALTER TABLE gallery ADD embedding BLOB;  -- float16

DROP TABLE vectors;
CREATE TABLE embeddings (
    track INTEGER NOT NULL REFERENCES tracks,
    embedder_id TEXT NOT NULL,
    is_sufficient INTEGER NOT NULL,  -- if not, naming embeds the track's other crops first
    mean BLOB NOT NULL  -- float16
);
CREATE UNIQUE INDEX embeddings_by_track ON embeddings (track, embedder_id);
