"""The judges of the exercises, in one module for each lesson."""
