"""The layout of a parked workspace.

After MAGIC come the entries, depth first. Each is an ENTRY, its name and its extended attributes.
A symbolic link's target follows that, and a file's extents, which end with an empty one. A folder's
entries follow it, and end with an ENTRY of mode 0; so do those of the workspace itself.

An entry has a name and no path, so no depth is too great, and a hole takes no room.
"""

from __future__ import annotations

import struct

MAGIC = b"\0sandboxd workspace 1\n"  # no tar file starts with a zero
PIECE = 1 << 18

# Mode; lengths of the name and of the list of attributes; count of hard links; inode; size;
# and the times of access and modification, each in seconds and nanoseconds.
ENTRY = struct.Struct("<IHIIQQqIqI")
END_OF_FOLDER = bytes(ENTRY.size)
ATTRIBUTE = struct.Struct("<HI")  # the lengths of the name and of the value, which follow
EXTENT = struct.Struct("<QI")  # the offset and the length of the data, which follow
END_OF_FILE = bytes(EXTENT.size)
SECOND = 10**9
