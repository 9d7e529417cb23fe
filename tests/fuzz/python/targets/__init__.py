"""One module for each folder of ../seeds, and stand_in.py, which they share."""
