"""The ingestion program: turns files into tasks and drives any submission through them.

This package never imports `handful`, whose installed copy would shadow a submitted one.
"""
