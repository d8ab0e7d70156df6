"""Fill the manual's API page from the package's public names. See mkdocs.yml."""

import re

import griffe

import lossmith as ls

MARK = "<!-- public names -->"


def on_page_markdown(markdown, **_):
    if MARK not in markdown:
        return markdown
    # The metrics are values, which the catalogue describes.
    public = [getattr(ls, name) for name in ls.__all__]
    ours = [item for item in public if callable(item) and not isinstance(item, ls.Metric)]
    ours = [item for item in ours if item.__module__.startswith("lossmith.")]
    classes = [item for item in ours if isinstance(item, type)]
    errors = [item for item in classes if issubclass(item, Exception)]
    sections = {
        "Functions": [item for item in ours if item not in classes],
        "Classes": [item for item in classes if item not in errors],
        "Errors and warnings": errors,
    }
    lines = []
    for title, items in sections.items():
        lines += [f"## {title}", *(f"::: {item.__module__}.{item.__name__}" for item in items)]
    return markdown.replace(MARK, "\n\n".join(lines))


class FenceExamples(griffe.Extension):
    """Markdown would read a docstring's bare ``>>>`` as a quotation."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            example = r"^>>> .*(?:\n.+)*"
            text = obj.docstring.value
            obj.docstring.value = re.sub(example, r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)
