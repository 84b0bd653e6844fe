"""The calling convention of each edition of the MetaDL competition."""
