-- 'face', 'ape' or 'movement'. A track without a face has one body crop and no embeddings.
ALTER TABLE tracks ADD COLUMN subject TEXT NOT NULL DEFAULT 'face';
