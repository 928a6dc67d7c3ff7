"""Options that are described and checked once, on a struct from which front ends are generated."""

from riskcert.fields.forms import RECORDED, About, Field, Form, build, field_for, fields_of

__all__ = ["RECORDED", "About", "Field", "Form", "build", "field_for", "fields_of"]
