"""The math: arrays in, arrays out, with no files, clock, Airflow or scikit-learn."""
