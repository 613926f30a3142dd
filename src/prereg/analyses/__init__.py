"""Estimates and the rule language: pure functions of tables."""
