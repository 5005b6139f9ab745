"""What a chart watches: the forests' contrasts, MEWMA, Hotelling's T2, and the evidence of faults."""
