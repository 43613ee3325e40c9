"""Trains world models: CPT, SFT with reasoning, and GSPO. Only some of these modules load torch."""
