"""Everything a pipeline keeps: immutable files, atomic commits, models and the ledger."""

from nbpipeline.store.store import Store, fingerprint

__all__ = ["Store", "fingerprint"]
