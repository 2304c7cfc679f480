"""Runs a kernel outside any engine, to find what is wrong with it."""
