"""What compiled code needs: a disk cache, threads, intrinsics and random draws."""
