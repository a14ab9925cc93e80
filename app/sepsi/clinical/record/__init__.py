"""What is known of patients, in our own words, whichever source it came from."""
