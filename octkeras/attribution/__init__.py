"""CAMs beyond the graph's own, attention maps, SHAP, and how faithful maps are."""
