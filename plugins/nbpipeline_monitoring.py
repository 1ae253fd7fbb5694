"""Adds the monitoring pages to an Airflow that has nbpipeline on its path, but not installed."""

from importlib.metadata import entry_points

# An installed package registers the plugin itself, and a second registration is an import error.
if not entry_points(group="airflow.plugins", name="nbpipeline"):
    from nbpipeline.airflow.plugin import MonitoringPlugin  # noqa: F401
