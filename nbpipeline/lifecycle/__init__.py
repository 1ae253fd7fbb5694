"""Running a day, backfills, promotion and retention."""
