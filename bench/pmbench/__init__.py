"""The benchmark of pmbtree beside btree.  Start it with bench/run."""
