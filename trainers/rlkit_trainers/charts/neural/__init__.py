"""The policy gradient and discrete SAC with a chart's networks. Only this part of the charts needs torch."""
