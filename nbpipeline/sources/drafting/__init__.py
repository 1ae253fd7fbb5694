"""Working out from the data what a pipeline file leaves out, and writing it down for `init`."""
