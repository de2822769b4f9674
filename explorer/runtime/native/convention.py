"""What generated code and its callers agree on. docs/native-code.md describes it.

A packed function takes its arguments as an array of 8-byte slots, with a type code for each.
After its own parameters comes one that the IR does not show, the thread's `%State`. It returns
`OK`, or the reason why it stopped.
"""

from explorer import dtypes

# No product of a buffer's extents is larger, even beside an extent of 0. Bounds proofs need this.
MAX_ELEMENTS = 2**48

RESOURCE_PARAM = "device_api_context"

# A scalar's type code is its dtype's. A tensor's slot points to a `%Tensor`.
TYPE_CODES = {name: code for code, name in enumerate(("none", "handle", "tensor", *dtypes.ALL))}

OK = 0
INTERRUPTED = -1  # Python has an exception waiting, or another thread of a parallel loop failed
FAILED = 1  # the state says where

TYPES = """\
%Tensor = type { ptr, ptr, i64, i64 } ; data, extents, rank, dtype's code
%State = type { i64, i64, i64, i64, i64, ptr, ptr, i64, i64 }
"""
# The fields of `%State`. Each thread of a call has its own.
SITE, FIRST, SECOND = 0, 1, 2  # the check that failed, and two numbers for its message
FUEL = 3  # how much work may be done before the next poll
DEPTH = 4  # of calls between kernels
PYTHON = 5  # the caller's Python thread state; null on a worker
JOB = 6  # the parallel loop that this thread is inside, if any
THREADS = 7  # how many a parallel loop may use
LAST_POLL = 8  # in milliseconds

FULL_TANK = 2**20  # fuel, in statements run: about a millisecond
