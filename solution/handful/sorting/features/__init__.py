"""Items as features, in the cache on disk and in memory."""
