"""The settings pages, for admins. Each handles its own forms, whose field `do` names the action."""
