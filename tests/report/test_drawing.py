from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import densa
from densa.report.drawing import svg_of


def words_in(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall("{*}text")]


def test_a_network_shows_its_weights_and_biases(worked_example):
    words = set(words_in(worked_example._repr_svg_()))
    assert {"1.2", "-0.8", "-1", "1.5", "1.1", "-1.3", "bias -0.2", "bias 0.1", "bias -0.4"} < words


def test_a_trace_shows_the_sums_and_activations_worked_by_hand(worked_example):
    words = set(words_in(densa.trace(worked_example, [1.0, -0.5])._repr_svg_()))
    assert {"-0.5", "sum 1.5", "sum -1.45", "0", "sum 1.25", "0.7773"} < words


def test_the_drawing_in_the_docs_is_todays(worked_example):
    stored = Path(__file__).parents[2] / "docs" / "images" / "by-hand.svg"
    assert stored.read_text(encoding="utf-8") == svg_of(densa.trace(worked_example, [1.0, -0.5]))


def test_each_edge_joins_the_units_of_its_weight():
    svg = ElementTree.fromstring(svg_of(densa.Network([[[0, -5, 0], [0, 0, 0]]], [[0, 0, 0]])))
    heights = [circle.get("cy") for circle in svg.findall("{*}circle")]
    heaviest = max(svg.findall("{*}line"), key=lambda line: float(line.get("stroke-width")))
    assert (heaviest.get("y1"), heaviest.get("y2")) == (heights[0], heights[2 + 1])


@given(st.text(min_size=1) | st.text("<>&/a\"'", min_size=1))
def test_any_column_name_gives_well_formed_svg(name):
    trace = densa.trace(densa.Network([[[1.0]]], [[0.0]]), [1.0])
    renamed = replace(trace, inputs=[replace(trace.inputs[0], name=name)])
    assert len(words_in(svg_of(renamed))) == len(words_in(svg_of(trace)))


@pytest.mark.parametrize("sizes", [[11, 1], [2, 11, 1], [1] * 8], ids=str)
def test_a_large_network_is_text_in_a_notebook_and_refused_elsewhere(sizes):
    network = densa.Network.random(sizes)
    assert network._repr_svg_() is None
    with pytest.raises(densa.DensaError, match="too large to draw"):
        svg_of(network)
