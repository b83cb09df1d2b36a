"""The script that tells progress.js and routes.js which lessons and routes the course has."""

import json
from pathlib import Path

from sphinx.application import Sphinx

from retrybook.syllabus import course_of

SCRIPT = "course.js"


def write(app: Sphinx) -> None:
    """Write it before the pages, so that its address in them changes when it does."""
    syllabus = course_of(app)
    course = {
        "lessons": [
            {
                "slug": chapter.slug,
                "page": f"notebooks/{chapter.path.stem}",
                "number": chapter.number.lstrip("0"),
                "title": chapter.title.replace("`", ""),
                "minutes": chapter.lesson.minutes,
                "questions": chapter.questions,
            }
            for chapter in syllabus.lessons
        ],
        "routes": [
            {
                "slug": route.slug,
                "title": route.title.replace("`", ""),
                "lessons": [chapter.slug for chapter in route.lessons],
            }
            for route in syllabus.routes
        ],
    }
    script = Path(app.outdir, "_static", SCRIPT)
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(f"window.course = {json.dumps(course)};\n", encoding="utf-8")
    app.add_js_file(SCRIPT)
