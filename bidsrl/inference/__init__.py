"""The second level: t maps, random fields, topological FDR and permutation."""
