"""The command line. Only this package imports the ingestion and scoring programs."""
