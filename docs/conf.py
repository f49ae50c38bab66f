import os
import re
import sys
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert

sys.path.insert(0, str(Path(__file__).parent))
import notebooks

# With a backend of its own, a lesson would draw no figure on its page.
os.environ.pop("MPLBACKEND", None)

project = "npiv_bilinear"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "*.py"]
html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["style"]
html_css_files = ["manual.css"]
html_js_files = ["slider.js"]
html_math_renderer = "mathml"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
myst_update_mathjax = False
default_role = "py:obj"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
nb_custom_formats = {".py": "notebooks.read"}
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_merge_streams = True

# Where the converter's MathML would not be set as TeX sets it: a slash and a full stop take no
# space, a sign after a bracket is no subtraction, a prime clears its letter, and Ψ is upright.
AS_IN_TEX = {
    "<mo>&#x0002F;": '<mo lspace="0" rspace="0">/',
    "<mo>&#x0002E;": '<mo lspace="0" rspace="0">.',
    "&#x00028;</mo><mo>&#x02212;": '(</mo><mo form="prefix">&#x02212;',
    "<mi>;</mi>": "<mo>;</mo>",
    "<mi>\N{PRIME}</mi>": '<mo lspace="0.12em" rspace="0">\N{PRIME}</mo>',
    "<mi>&#x003A8;": '<mi mathvariant="normal">&#x003A8;',
}


def mathml(node, display):
    # A font's prime is raised already, and as a superscript would be too small to see.
    markup = convert(node.astext().replace("'", "\N{PRIME}"), display=display)
    for given, wanted in AS_IN_TEX.items():
        markup = markup.replace(given, wanted)
    return markup


def inline_math(writer, node):
    writer.body.append(mathml(node, "inline"))
    raise nodes.SkipNode


def displayed_math(writer, node):
    writer.body.append(f'<div class="equation">{mathml(node, "block")}</div>')
    raise nodes.SkipNode


def keep_punctuation(app, page, template, context, doctree):
    """A browser would break the line between a formula and the comma or hyphen after it."""
    if "body" in context:
        formula = r"<math (?:(?!</math>).)*</math>[-.,;:?)]+"
        context["body"] = re.sub(formula, r'<span class="unbroken">\g<0></span>', context["body"])


def offer_notebooks(app, page, template, context, doctree):
    """Write each lesson's notebooks beside its page, and link to them."""
    source = Path(app.srcdir, f"{page}.py")
    if source.parent.name == "lessons" and source.exists():
        student, solved = notebooks.write(source, Path(app.outdir, "lessons"))
        links = (
            f'<p>Download this lesson as <a href="{student}" download>a student\'s notebook</a>, '
            f'or <a href="{solved}" download>with its solutions</a>.</p>'
        )
        context["body"] = context["body"].replace("</h1>", f"</h1>{links}", 1)


def fold_solutions(app, doctree, page):
    """A solution's title could give its answer away, so that is folded too."""
    for section in doctree.findall(nodes.section):
        if section[0].astext() == "Solutions":
            for number, solution in enumerate(list(section.findall(nodes.section))[1:], 1):
                start = f'<details class="solution"><summary>Exercise {number}</summary>'
                solution.insert(0, nodes.raw("", start, format="html"))
                solution.append(nodes.raw("", "</details>", format="html"))


def setup(app):
    # Browsers typeset MathML themselves, so the manual reads the same without a network.
    app.add_html_math_renderer("mathml", (inline_math, None), (displayed_math, None))
    app.connect("html-page-context", keep_punctuation)
    app.connect("html-page-context", offer_notebooks)
    app.connect("doctree-resolved", fold_solutions)
