"""On the import path, takes from every process the modules and calls that Windows lacks."""

import os
import signal
import socket
import subprocess  # noqa: F401  (It is the system's own way to start a process, so it stays whole.)
import sys
import threading  # noqa: F401

if sys.platform != "win32":
    sys.modules.update(dict.fromkeys(["fcntl", "termios", "tty", "pty"]))
    for module, names in (
        (os, "killpg setsid getpgid setpgid fork preadv pread memfd_create sched_getaffinity"),
        (signal, "SIGKILL SIGSTOP SIGTTOU SIGHUP"),
        (socket, "send_fds recv_fds"),
    ):
        for name in names.split():
            vars(module).pop(name, None)
