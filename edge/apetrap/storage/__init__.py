"""Card layout, stored records, and the archive format of tracks and bundles."""
