import numpy as np
import polars as pl
import pytest

import densa


@pytest.fixture
def visit(browser):
    """Opens a file with the network off. The page must ask for nothing and complain of nothing."""
    problems = []
    context = browser.new_context(offline=True)

    def open_page(path, width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on(
            "request", lambda request: request.url == path.as_uri() or problems.append(request.url)
        )
        page.on("console", lambda message: problems.append(message.text))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert problems == []


@pytest.fixture(scope="session")
def marked_up():
    """Two columns, a target and classes whose names would be obeyed if they were not escaped."""
    points = np.random.default_rng(0).normal(size=(200, 2))
    X = pl.DataFrame(points, ["<script>alert(1)</script>", r"$\cost$ & {{7*7}}"])
    labels = np.where(points.sum(axis=1) > 0, "_$a$", "</svg><img>")
    y = pl.Series("</title><b>y</b>", labels)
    return densa.TabularClassifier(hidden=3, learning_rate=0.01, random_state=0).fit(X, y), X, y


@pytest.fixture
def worked_example():
    weights = [[[1.2, -0.8], [-1.0, 1.5]], [[1.1], [-1.3]]]
    return densa.Network(weights, [[-0.2, 0.1], [-0.4]])
