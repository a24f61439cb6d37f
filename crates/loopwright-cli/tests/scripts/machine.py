"""Runs a program as on a machine that lacks something: `machine.py LACKS PROGRAM...`.

LACKS lists `namespaces` (refused as Docker's default profile does) and `listener` (seccomp's one is taken).
"""

import ctypes
import os
import platform
import struct
import sys

UNSHARE, SETNS, CLONE, SECCOMP = {"x86_64": (272, 308, 56, 317), "aarch64": (97, 268, 220, 277)}[platform.machine()]
PIDFD_GETFD, CLONE_NEWUSER = 438, 0x10000000
LOAD, IS, HAS, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, REFUSE = 0x7FFF0000, 0x50001
NO_NEW_PRIVS, SET_FILTER, NEW_LISTENER = 38, 1, 8

lacks, libc = sys.argv[1].split(","), ctypes.CDLL(None)
steps = []
if "namespaces" in lacks:
    steps += [(LOAD, 0, 0, 0), (IS, 5, 0, UNSHARE), (IS, 4, 0, SETNS), (IS, 3, 0, PIDFD_GETFD), (IS, 0, 3, CLONE)]
    steps += [(LOAD, 0, 0, 16), (HAS, 0, 1, CLONE_NEWUSER), (RETURN, 0, 0, REFUSE)]
steps += [(RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))

libc.prctl(NO_NEW_PRIVS, 1, 0, 0, 0)
listener = libc.syscall(SECCOMP, SET_FILTER, NEW_LISTENER if "listener" in lacks else 0, program)
assert listener >= 0
os.set_inheritable(listener, True)
os.execvp(sys.argv[2], sys.argv[2:])
