"""Objectives, the implicit gradient and the search."""
