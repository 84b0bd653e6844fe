"""The labelling page: its server, and in `static/` the files that the browser runs."""
