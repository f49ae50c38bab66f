from pathlib import Path

import jupytext
from docutils import nodes
from latex2mathml.converter import convert

project = "npiv_bilinear"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "conf.py"]
html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["style"]
html_css_files = ["manual.css"]
html_math_renderer = "mathml"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
myst_update_mathjax = False
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
nb_custom_formats = {".py": ["jupytext.reads", {"fmt": "py:percent"}]}
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_merge_streams = True


def inline_math(writer, node):
    writer.body.append(convert(node.astext()))
    raise nodes.SkipNode


def displayed_math(writer, node):
    writer.body.append(f'<div class="equation">{convert(node.astext(), display="block")}</div>')
    raise nodes.SkipNode


def offer_notebook(app, page, template, context, doctree):
    """Write each lesson as a notebook beside its page, and link to it."""
    source = Path(app.srcdir, f"{page}.py")
    if source.parent.name == "lessons" and source.exists():
        notebook = Path(app.outdir, f"{page}.ipynb")
        notebook.parent.mkdir(exist_ok=True)
        jupytext.write(jupytext.read(source), notebook)
        link = f'<p><a href="{notebook.name}" download>Download this lesson as a notebook</a></p>'
        context["body"] = context["body"].replace("</h1>", f"</h1>{link}", 1)


def setup(app):
    # Browsers typeset MathML themselves, so the manual reads the same without a network.
    app.add_html_math_renderer("mathml", (inline_math, None), (displayed_math, None))
    app.connect("html-page-context", offer_notebook)
