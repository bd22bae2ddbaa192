"""Our own replies. A reply is its bytes on the wire. Only a client's own mistake, or a setting, gives a 5xx."""

import re
import secrets

_WITHOUT_ENHANCED_CODE = re.compile(rb"(?m)^(([245])\d\d)(?:([ -])(?![245]\.\d{1,3}\.\d{1,3}\s)|(?=\r))")

# In every greeting. Workers are forked after import and share it, so any of them knows a loop when it sees one.
LOOP_TOKEN = secrets.token_hex(8).encode()

OK = b"250 2.0.0 OK\r\n"
BYE = b"221 2.0.0 Bye\r\n"
NO_VRFY = b"252 2.0.0 Send some mail and see\r\n"
START_TLS = b"220 2.0.0 Ready to start TLS\r\n"
START_DATA = b"354 End data with <CR><LF>.<CR><LF>\r\n"

REFUSALS = {
    "denied": b"421 4.7.1 This address may not connect; see access.networks\r\n",
    "full": b"421 4.3.2 Too many connections, try again later\r\n",
    "stopping": b"421 4.3.2 Shutting down, try again later\r\n",
}
TIMED_OUT = b"421 4.4.2 Timed out\r\n"
FAILED = b"421 4.3.0 Local error, try again later\r\n"
WRONG_PROTOCOL = b"421 4.5.1 Wrong protocol for this port; see proxy.placement\r\n"
TOO_MANY_ERRORS = b"421 4.7.0 Too many unknown commands\r\n"
LOCAL_ERROR = b"451 4.3.0 Local error, try again later\r\n"
DEFERRED = b"451 4.3.0 An earlier command was deferred, try again later\r\n"
HOP_FAILED = b"451 4.4.1 The next hop failed, try again later\r\n"
LOOP = b"451 4.4.6 The next hop is this filter itself\r\n"
NO_UTF8 = b"451 4.6.7 The next hop does not take this address without SMTPUTF8\r\n"
NO_STORAGE = b"452 4.3.1 Insufficient storage, try again later\r\n"
TOO_BIG_FOR_NOW = b"452 4.3.4 Message too big for this filter, try again later\r\n"
TOO_MANY_RECIPIENTS = b"452 4.5.3 Too many recipients\r\n"  # RFC 5321 4.5.3.1.10
NO_TLS = b"454 4.7.0 TLS is not available\r\n"

UNKNOWN = b"500 5.5.1 Unknown command\r\n"
LINE_TOO_LONG = b"500 5.5.2 Line too long\r\n"
BAD_SYNTAX = b"501 5.5.4 Syntax error\r\n"
OUT_OF_ORDER = b"503 5.5.1 Bad sequence of commands\r\n"
SPAM = b"550 5.7.1 Message refused as spam\r\n"
TOO_BIG = b"552 5.3.4 Message too big\r\n"


def accepted(reply: bytes) -> bool:
    return reply.startswith(b"2")


def add_enhanced_code(reply: bytes) -> bytes:
    """Return `reply` with the generic RFC 2034 status code on each line that the next hop sent without one."""
    return _WITHOUT_ENHANCED_CODE.sub(lambda line: b"%s%s%s.0.0 " % (line[1], line[3] or b" ", line[2]), reply)
