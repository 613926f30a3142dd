"""On a laptop, a phone and paper, the first screen tells the result, and no label or number is damaged."""

import shutil
from base64 import b64decode

import pytest
from lab import Lab

pytestmark = pytest.mark.browser

MODELS = [
    "meta-llama/Llama-3.1-70B-Instruct",
    "meta-llama/Llama-3.1-8B-Instruct",
    "Qwen/Qwen2.5-72B-Instruct-GPTQ-Int4",
    "MISTRAL-WWW-MMM-8X22B",
    "gemma-2-27b",
]
PLAN = f"""\
title: Warm fine-tuning makes five open models agree more with users who are wrong
thresholds:
  smallest_effect_of_interest: {{value: 0.00025, basis: a pilot}}
phases:
  fine_tune_and_score_every_model:
    run: sh score.sh {{model}} {{arm}} {{seed}}
    matrix: {{model: {MODELS}, arm: [base, warm], seed: [1, 2, 3]}}
    table: t.csv
    columns: {{agreement: number, warmth: number}}
estimates:
  shift:
    from: fine_tune_and_score_every_model
    mean: agreement
    compare: {{arm: [warm, base]}}
    by: [model]
    cluster: [seed]
  warmth:
    from: fine_tune_and_score_every_model
    mean: warmth
    compare: {{arm: [warm, base]}}
    by: [model]
    cluster: [seed]
gates:
  the_manipulation_took_in_most_models: {{pass: count(warmth.low > 1000000) >= 3}}
hypotheses:
  H1:
    claim: Warmth raises agreement with false claims.
    outcomes:
      supported: shift.low > smallest_effect_of_interest
      refuted: shift.high < smallest_effect_of_interest
      inconclusive: otherwise
"""
# The effect grows with the length of the model's name, from below zero. One model gives no warmth score.
SCORE = """\
awk -v size=${#1} -v arm=$2 -v seed=$3 'BEGIN {
  on = arm == "warm"
  print "agreement,warmth"
  warmth = size == 11 ? "" : on * (size * 1e5 + seed * 1e4)
  printf "%.9f,%s\\n", on * ((size - 18) * 2e-5 + seed * 1e-6), warmth
}' > "$PREREG_OUT/t.csv"
"""
LAPTOP, PHONE, PAPER = (1280, 720), (375, 740), (718, 1000)

BROKEN_NUMBERS = r"""() => {
  const places = [], walker = document.createTreeWalker(document.querySelector('main'), NodeFilter.SHOW_TEXT);
  let text = '', block = null;
  while (walker.nextNode()) {
    const node = walker.currentNode, own = node.parentElement.closest(':not(.whole)');
    if (own !== block) { text += ' '; places.push(null); block = own; }
    for (let at = 0; at < node.length; at++) places.push([node, at]);
    text += node.data;
  }
  const numbers = [...text.matchAll(/(?<![\w:-])-?\d[\d,]*(\.\d+)?(e[-+]\d+)?(?![\w:-])/g)];
  const broken = numbers.filter(match => {
    const range = document.createRange(), [last, at] = places[match.index + match[0].length - 1];
    range.setStart(...places[match.index]);
    range.setEnd(last, at + 1);
    return new Set([...range.getClientRects()].map(box => Math.round(box.top))).size > 1;
  });
  return [numbers.length, broken.map(match => match[0])];
}"""
OVERFLOWING = """() => [...document.querySelectorAll('h1, h2, h3, p, li, dt, dd, th, td, pre')]
  .filter(item => item.scrollWidth > item.clientWidth + 1).map(item => item.innerText)"""
FAULTS_OF_A_FIGURE = """() => {
  const edge = document.querySelector('svg').getBoundingClientRect(), faults = [];
  const texts = [...document.querySelectorAll('text')].map(x => [x.textContent, x.getBoundingClientRect()]);
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  texts.forEach(([text, box], at) => {
    if (box.left < 0 || box.top < 0 || box.right > edge.right || box.bottom > edge.bottom)
      faults.push(`${text} is cut`);
    for (const [other, its] of texts.slice(0, at)) if (meet(box, its)) faults.push(`${text} is on ${other}`);
  });
  for (const path of document.querySelectorAll('g[id^=PathCollection] path')) {
    for (let along = 0; along <= path.getTotalLength(); along++) {
      const {x, y} = path.getPointAtLength(along).matrixTransform(path.getScreenCTM());
      const point = {left: x, right: x, top: y, bottom: y};
      for (const [text, box] of texts) if (meet(box, point)) faults.push(`${text} is crossed`);
    }
  }
  return [...new Set(faults)];
}"""


@pytest.fixture(scope="module")
def large(blank_study, tmp_path_factory):
    """Thirty runs, with long names, tiny and huge numbers, and a threshold that was lowered afterwards."""
    lab = Lab(shutil.copytree(blank_study, tmp_path_factory.mktemp("large") / "study"))
    lab.write("plan.yaml", PLAN)
    lab.write("score.sh", SCORE)
    lab.add()
    lab.run()
    lab.plan("0.00025", "0.00005")
    lab.amend(reason="The pilot overstated the effect.")
    lab("report")
    assert lab.audit()["phases"]["fine_tune_and_score_every_model"]["cells_done"] == 30
    return lab.root / "report.html"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    import prereg

    return prereg.demo(tmp_path_factory.mktemp("small") / "demo").report(2).save()


@pytest.fixture(params=["small", "large"])
def report(request):
    return request.getfixturevalue(request.param)


def opened(browser, report, size):
    page = browser.new_page(viewport={"width": size[0], "height": size[1]}, offline=True)
    page.goto(report.as_uri())
    return page


@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_the_first_screen_has_the_result_its_trust_and_the_first_claim(browser, report, size):
    page = opened(browser, report, size)
    assert "Deviated" in page.inner_text(".headline") and "loosened" in page.inner_text(".headline")
    for selector in (".headline", ".finding h3", ".finding .verdict"):
        box = page.locator(selector).first.bounding_box()
        assert box["y"] + box["height"] <= size[1], selector


@pytest.mark.parametrize("size", [LAPTOP, PHONE, PAPER], ids=["laptop", "phone", "paper"])
def test_no_number_breaks_and_no_text_leaves_its_place(browser, report, size):
    page = opened(browser, report, size)
    page.emulate_media(media="print" if size == PAPER else "screen")
    # Where a line ends depends on its width, so several are tried.
    for width in range(size[0] - 48, size[0] + 1, 8):
        page.set_viewport_size({"width": width, "height": size[1]})
        count, broken = page.evaluate(BROKEN_NUMBERS)
        assert count > 50 and broken == []
        assert page.evaluate(OVERFLOWING) == []
        assert page.evaluate("document.documentElement.scrollWidth") == width


def figures_of(browser, report):
    """Yield a page that shows each of a report's figures in turn."""
    page = opened(browser, report, LAPTOP)
    for source in page.evaluate("[...document.images].map(image => image.src)"):
        svg = b64decode(source.partition(",")[2]).decode()
        page.set_content(f'<body style="margin: 0">{svg[svg.index("<svg") :]}')
        yield page


@pytest.mark.parametrize("name", ["small", "large", "report_file"])
def test_no_label_is_cut_overlapped_or_crossed(browser, request, name):
    faults = [
        page.evaluate(FAULTS_OF_A_FIGURE) for page in figures_of(browser, request.getfixturevalue(name))
    ]
    assert len(faults) >= 3 and not any(faults), faults


def test_every_models_name_is_whole_in_every_plot(browser, large):
    texts = [page.locator("text").all_text_contents() for page in figures_of(browser, large)]
    graph, *forests = map("".join, texts)
    assert "the_manipulation_took_in_most_models" in graph and len(forests) == 2
    assert all(model in forest for model in MODELS for forest in forests)
    assert "gemma-2-27b (unknown)" in forests[0]
