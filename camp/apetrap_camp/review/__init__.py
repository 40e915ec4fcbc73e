"""The local web page for reviewing names. Each view function receives the open `project`."""
