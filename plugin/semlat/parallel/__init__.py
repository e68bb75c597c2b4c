"""Running any work over documents: here, in other processes, or on a cluster."""
