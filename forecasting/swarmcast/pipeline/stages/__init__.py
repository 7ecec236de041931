"""The stages of a tick: ingest, train, publish, score, deliver and maintain."""
