"""An admin's pages. Each takes its own forms, which say what to do in the field `do`."""
