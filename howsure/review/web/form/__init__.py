"""Records and tool calls as a form.

The browser holds no more than the form's fields. Each request builds the form anew from the case
and those fields, so one piece of code draws it, reads it, adds a row and restores a draft.
"""
