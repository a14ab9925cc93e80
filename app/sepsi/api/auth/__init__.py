"""Who is calling: keys, sessions and OpenID Connect."""
