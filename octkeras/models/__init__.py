"""The networks, their pretrained weights, and the cut into trunk and head."""
