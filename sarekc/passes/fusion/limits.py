"""How large a fused kernel may grow. The limits are the same for every target, so that one plan serves them all."""

MOST_MEMBERS = 16

# Metal has 31 buffer slots, and the argument block takes one.
MOST_VECTORS = 30

# With the pointers and lengths of that many vectors, this stays within OpenCL's 1,024 bytes of arguments.
MOST_VALUE_BYTES = 512

# What every Vulkan device has. Every block of a group holds this much, whichever member it runs.
MOST_SHARED_BYTES = 16 * 1024

# Each edge guard may put the rest of its member one level deeper.
MOST_EDGE_GUARDS = 64

# The remaining limits keep fusion's own work in proportion to the program.
MOST_COPIED_NODES = 25_000

# A longer formula is not copied to where its temporary's length is used. A chain of them could double at each link.
MOST_LENGTH_NODES = 64

# How far back a launch looks for a chain, and for a group, to join.
MOST_CHAINS_PASSED = 128
MOST_GROUPS_PASSED = 8
