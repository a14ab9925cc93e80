"""The study of the vital-sign variability paper, on any labelled cohort."""
