"""Summaries, tables and plots. They compute nothing."""
