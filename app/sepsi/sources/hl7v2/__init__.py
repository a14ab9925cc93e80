"""HL7 version 2 messages, from files and from a feed over MLLP."""
