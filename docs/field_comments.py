"""For the API reference: the comment at the end of a field's line is its description."""

from griffe import Attribute, Docstring, Extension


class FieldComments(Extension):
    def on_attribute_instance(self, *, attr: Attribute, **_: object) -> None:
        comment = attr.lines[-1].partition("  # ")[2] if attr.lines else ""
        if comment and not attr.docstring and not comment.startswith(("noqa", "type:")):
            attr.docstring = Docstring(f"{comment[0].upper()}{comment[1:].partition('  # ')[0]}.", parent=attr)
