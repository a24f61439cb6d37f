"""Runs a program under a seccomp listener, as some container runtimes do. It can then have none of its own."""

import ctypes
import os
import platform
import struct
import sys

SECCOMP = {"x86_64": 317, "aarch64": 277}[platform.machine()]
SET_NO_NEW_PRIVS, SET_MODE_FILTER, NEW_LISTENER = 38, 1, 8

libc = ctypes.CDLL(None, use_errno=True)
allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0x7FFF0000))
libc.prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0)
listener = libc.syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER, struct.pack("HP", 1, ctypes.addressof(allow_all)))
os.set_inheritable(listener, True)
os.execv(sys.argv[1], sys.argv[1:])
