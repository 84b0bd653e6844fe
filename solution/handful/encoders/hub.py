"""Where an encoder's files are on the Hugging Face Hub. It imports no torch."""


def hub_repository(encoder: str) -> str:
    return encoder.removeprefix("hf-hub:") if "/" in encoder else f"timm/{encoder}"
