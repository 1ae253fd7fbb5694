"""The DAG factory, the UI plugin and the local launcher."""
