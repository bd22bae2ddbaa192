"""`python sandbox.py COMMAND...` executes COMMAND under the system-call restrictions and umask of our service unit.

The seccomp filters follow systemd.exec(5). Mount namespaces and capabilities are not reproduced.
"""

import ctypes
import errno
import mmap
import os
import re
import socket
import stat
import subprocess
import sys
from pathlib import Path

UNIT = (Path(__file__).resolve().parents[2] / "systemd/spamfilter.service").read_text()
SETTINGS = dict(re.findall(r"^(\w+)=(.*)", UNIT, re.M))
ALLOW, ERRNO = 0x7FFF0000, 0x00050000  # SCMP_ACT_*
EQUAL, GREATER, MASKED_EQUAL = 4, 6, 7  # SCMP_CMP_*
MODE_ARGUMENT_INDEXES = {
    **dict.fromkeys(["chmod", "fchmod", "mkdir", "mknod", "creat"], 1),
    **dict.fromkeys(["fchmodat", "fchmodat2", "mkdirat", "mknodat"], 2),
}
OPEN_FLAGS_INDEXES = {"open": 1, "openat": 2}


class Comparison(ctypes.Structure):
    _fields_ = (("index", ctypes.c_uint), ("operator", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


def match_bits(index, bits):
    return Comparison(index, MASKED_EQUAL, bits, bits)


def load_filter(default_action, rule_action, rules):
    """Each of `rules` is a system call's name followed by comparisons that must all hold."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(default_action))
    for name, *comparisons in rules:
        if (number := library.seccomp_syscall_resolve_name(name.encode())) >= 0:
            array = (Comparison * len(comparisons))(*comparisons)
            assert library.seccomp_rule_add_array(context, rule_action, number, len(array), array) == 0, name
    assert library.seccomp_load(context) == 0


def list_allowed_calls():
    listing = subprocess.run(["systemd-analyze", "syscall-filter"], capture_output=True, text=True, check=True).stdout
    groups = {
        name: re.findall(r"^ +([@\w-]+)$", body, re.M)
        for name, body in re.findall(r"^(@\S+)\n((?: .*\n)+)", listing, re.M)
    }

    def expand_group(name):
        return set().union(*map(expand_group, groups[name])) if name in groups else {name}

    return set().union(*map(expand_group, ["@default", *SETTINGS["SystemCallFilter"].split()]))


def apply_restrictions():
    allowed_calls, denied = list_allowed_calls(), []
    if SETTINGS.get("RestrictSUIDSGID") == "yes":
        for bit in (stat.S_ISUID, stat.S_ISGID):
            denied += [(name, match_bits(index, bit)) for name, index in MODE_ARGUMENT_INDEXES.items()]
            for name, index in OPEN_FLAGS_INDEXES.items():
                denied.append((name, match_bits(index, os.O_CREAT), match_bits(index + 1, bit)))
    if SETTINGS.get("MemoryDenyWriteExecute") == "yes":
        denied.append(("mmap", match_bits(2, mmap.PROT_WRITE | mmap.PROT_EXEC)))
        denied += [(name, match_bits(2, mmap.PROT_EXEC)) for name in ("mprotect", "pkey_mprotect")]
    load_filter(ALLOW, ERRNO | errno.EPERM, denied)
    families = {getattr(socket, name) for name in SETTINGS["RestrictAddressFamilies"].split()}
    comparisons = [Comparison(0, EQUAL, family) for family in range(max(families)) if family not in families]
    comparisons.append(Comparison(0, GREATER, max(families)))
    load_filter(ALLOW, ERRNO | errno.EAFNOSUPPORT, [("socket", comparison) for comparison in comparisons])
    # Last, since it may deny seccomp(2) itself.
    load_filter(ERRNO | getattr(errno, SETTINGS["SystemCallErrorNumber"]), ALLOW, [(name,) for name in allowed_calls])
    os.umask(int(SETTINGS["UMask"], 8))


if __name__ == "__main__":
    apply_restrictions()
    os.execv(sys.argv[1], sys.argv[1:])
