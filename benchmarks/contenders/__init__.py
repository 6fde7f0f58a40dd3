"""Contenders that several suites share."""
