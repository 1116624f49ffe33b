"""Generators of any file format behind one interface."""
