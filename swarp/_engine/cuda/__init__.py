"""The block and the phased schedule, which are a GPU's and also run on the CPU."""
