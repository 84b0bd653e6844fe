"""The public Python interface, which `handful/__init__.py` exports."""
