"""The Ray back end. Only a driver's process and the workers import Ray."""
