"""The scoring program: turns predictions and labels into scores and a report.

This package never imports `handful`, so that it can judge any submission.
"""
