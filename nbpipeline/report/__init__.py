"""The monitoring pages, shared by the Airflow plugin and the command line."""
