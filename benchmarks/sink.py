"""Receivers that only acknowledge, for timing the transport."""

from multiprocessing.connection import Connection


class Sink:
    def handle(self, request: object) -> None:
        return None


def drain(pipe: Connection) -> None:
    while True:
        pipe.recv()
        pipe.send(None)
