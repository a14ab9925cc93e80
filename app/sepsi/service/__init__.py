"""The processes of `sepsi serve`."""
