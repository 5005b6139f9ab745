"""The statistics that a chart watches: the forests' contrasts, MEWMA and Hotelling's T2."""
