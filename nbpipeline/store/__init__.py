"""Everything a pipeline keeps: immutable files, atomic commits, models and the ledger."""

from nbpipeline.store.checksums import fingerprint
from nbpipeline.store.store import Store

__all__ = ["Store", "fingerprint"]
