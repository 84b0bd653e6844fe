"""The Ray back end. Only the gateway's process and the actors import Ray."""
