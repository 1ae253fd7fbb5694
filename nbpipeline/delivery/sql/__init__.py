"""A model as one SELECT, so that a warehouse can score its rows in place."""

from nbpipeline.delivery.sql.export import export_sql

__all__ = ["export_sql"]
