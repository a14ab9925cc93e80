"""`sepsi check`: whether a server or an export can be scored, and what it would take."""
