"""The other libraries, each through its fastest entry. Converting data to the form a peer wants is not timed."""
