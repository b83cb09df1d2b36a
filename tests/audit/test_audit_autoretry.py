from textwrap import indent

import pytest

DEFEATED = "  # expect: autoretry-defeated"
FETCH = "try:\n    site.get(url)\n"


def task(body, listed="Flaky"):
    return (
        "from contextlib import suppress\n"
        "class SiteError(Exception): ...\n"
        "class Flaky(SiteError): ...\n"
        f"@app.task(bind=True, autoretry_for=({listed},))\n"
        f"def crawl(self, url):\n{indent(body, '    ')}"
    )


@pytest.mark.parametrize(
    "body",
    [
        f"{FETCH}except Exception:{DEFEATED}\n    mark_failed(url)",
        f"{FETCH}except:{DEFEATED}\n    return 'gave up'\nstore(url)\nnotify(url)",
        f"{FETCH}except Exception:{DEFEATED}\n    site.get(alarm)",
        f"{FETCH}except Flaky:{DEFEATED}\n    pass",
        f"{FETCH}except SiteError:{DEFEATED}\n    pass\nelse:\n    store(url)",
        f"{FETCH}except TaskPredicate:\n    raise\nexcept Exception:{DEFEATED}\n    pass",
        f"{FETCH}except Exception as e:{DEFEATED}\n    raise RuntimeError(url) from e",
        f"{FETCH}finally:\n    return 'done'{DEFEATED}",
        f"with suppress(Exception):{DEFEATED}\n    site.get(url)",
        f"page = Page.objects.get(url=url)\n{FETCH}except Exception:{DEFEATED}\n    pass",
        f"log.info(url)\n{FETCH}except Exception:{DEFEATED}\n    pass",
        f"set_status(url)\n{FETCH}except Exception:{DEFEATED}\n    set_status(url)",
        f"problem = Flaky(url)\n{FETCH}except Exception:{DEFEATED}\n    pass",
        f"with lock(url):\n    try:\n        pay()\n    except Exception:{DEFEATED}\n        pass",
        f"start()\n{FETCH}    parse()\n    store()\nexcept Exception:{DEFEATED}\n    pass",
        f"start()\n{FETCH}except Exception:{DEFEATED}\n    return\nparse()\nstore()",
        f"start()\n{FETCH}except Flaky:{DEFEATED}\n    pass\nelse:\n    parse()\n    store()",
        f"import ftplib\nsite = ftplib.FTP()\n{FETCH}except Exception:{DEFEATED}\n    return",
        f"try:\n    get_page(url)\nexcept Exception:{DEFEATED}\n    pass",
    ],
)
def test_defeated(check, body):
    check(task(body))


@pytest.mark.parametrize(
    "body",
    [
        f"{FETCH}except Flaky:\n    raise\nexcept Exception:\n    pass",
        f"{FETCH}except Exception:\n    mark_failed(url)\n    raise",
        f"{FETCH}except Exception as e:\n    if is_transient(e):\n        raise",
        f"{FETCH}except Exception as e:\n    raise Flaky(url) from e",
        f"{FETCH}except Exception as e:\n    self.retry(exc=e)",
        "try:\n    return site.get(url).json()\nexcept Flaky:\n    return mirror.get(url).json()",
        f"{FETCH}except ValueError:\n    pass",
        "site.get(url)\ntry:\n    notify(url)\nexcept Exception:\n    pass",
        "page = site.get(url)\ntry:\n    a(b(page))\n    c()\nexcept Exception:\n    pass",
        "site.get(url)\ntry:\n    notify(url)\nexcept Exception:\n    return\ntidy()",
        "page = site.get(url)\ntry:\n    page.json()\nexcept Exception:\n    return\na()\nb()",
        "try:\n    warm_up()\nexcept Exception:\n    pass\nsite.get(url)\nstore()\nnotify()",
        "if site.get(url):\n    try:\n        notify(url)\n    except Exception:\n        pass",
        "try:\n    os.remove(url)\nexcept Exception:\n    pass\nsite.get(url)",
        "try:\n    site.get(url)\nfinally:\n    with suppress(Exception):\n        site.quit()",
        "for link in url:\n    try:\n        site.get(link)\n    except Exception:\n        pass",
    ],
)
def test_not_defeated(check, body):
    check(task(body))


def test_builtin_base_classes_catch_too(check):
    check(
        task(f"{FETCH}except OSError:{DEFEATED}\n    pass", listed="ConnectionError, TimeoutError")
    )


def test_a_narrow_handler_leaves_the_rest_of_exception_alone(check):
    check(task(f"{FETCH}except Flaky:\n    pass", listed="Exception"))


def test_the_handler_is_in_the_helper_that_does_all_the_work(check):
    helper = (
        f"def fetch(url):\n{indent(FETCH, '    ')}    except Exception:{DEFEATED}\n        pass"
    )
    check({"net.py": helper, "tasks.py": "from net import fetch\n" + task("fetch(url)")})


def test_the_handler_is_in_a_decorator(check):
    check("""
        def logged(function):
            def wrapper(url):
                try:
                    function(url)
                except Exception:  # expect: autoretry-defeated
                    log.exception(url)
            return wrapper

        @app.task(autoretry_for=[OSError])
        @logged
        def crawl(url):
            site.get(url)
    """)


@pytest.mark.parametrize(
    ("definition", "decorator"),
    [
        ("class Policy(app.Task):\n    autoretry_for = (OSError,)", "app.task(base=Policy)"),
        ("Policy = {'autoretry_for': (OSError,)}", "app.task(**Policy)"),
        ("Policy = dict(autoretry_for=(OSError,))", "app.task(**Policy)"),
        ("Policy: dict = {'autoretry_for': (OSError,)}", "app.task(**Policy)"),
        ("from root import Root\nclass Policy(Root): ...", "app.task(base=Policy)"),
        ("def Policy(f):\n    return app.task(autoretry_for=(OSError,))(f)", "Policy"),
    ],
)
def test_the_option_comes_from_another_module(check, definition, decorator):
    body = indent(f"{FETCH}except Exception:{DEFEATED}\n    pass", "    ")
    source = f"from policy import Policy\n@{decorator}\ndef crawl(url):\n{body}"
    root = "class Root(app.Task):\n    autoretry_for = (OSError,)"
    check({"root.py": root, "policy.py": definition, "tasks.py": source})
